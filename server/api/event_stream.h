#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/status.h"
#include "base/task_pool.h"
#include "server/access/caller.h"
#include "server/api/choice_decoder.h"
#include "server/api/generation_request.h"
#include "server/metrics/metrics.h"
#include "server/registry/served_model.h"

namespace ropewalk::server::api {

// One request's stream of events. The reader pulls them, so one that stops asking stalls its own
// sequences and nothing else. Thread-safe. Destroying it cancels what is left.
class EventStream : public std::enable_shared_from_this<EventStream> {
 public:
  using Reader = std::function<void(const StatusOr<GenerationEvent>&)>;

  EventStream(TaskPool& readers, metrics::Metrics& metrics, access::CallMemory memory);
  ~EventStream();

  // Tokenizes and queues the request. Called once, on a worker thread.
  Status Start(registry::ModelHandle model, const GenerationRequest& request);

  // Calls `reader` once, on a thread of `readers`, which it must not block. Ask again only after
  // that, and not after an error or an event with usage.
  void Next(Reader reader);

  // Frees the request's sequences and makes `reason` the next result. The first reason stays.
  void Cancel(Status reason);
  bool cancelled() const;

 private:
  struct Choice {
    std::shared_ptr<engine::RequestHandle> handle;
    ChoiceDecoder decoder;
    bool finished = false;
  };

  Status Submit(const RequestPlan& plan, const std::vector<std::string>& stop_strings);
  void CancelChoices();
  void Deliver(const Reader& reader);
  Status Collect();
  Status Collect(Choice& choice);
  Status PayForGrowth(size_t tokens);
  GenerationEvent& EventWithRoomFor(size_t tokens);

  // The engine's thread holds only this, so it can never be the one to unload its own model.
  const std::shared_ptr<Wakeup> wakeup_;
  metrics::Metrics& metrics_;
  const access::CallMemory memory_;

  mutable std::mutex mutex_;
  Status failure_;
  bool started_ = false;

  // Start has these until it sets started_, and then the reader's thread does. The handles do not
  // change after that, so Cancel may use them.
  registry::ModelHandle model_;
  std::vector<Choice> choices_;
  std::shared_ptr<const grammar::CompiledGrammar> grammar_;
  size_t grammar_bytes_ = 0;  // as last seen
  Status cutoff_;             // as RequestPlan's
  std::optional<GenerationHeader> header_;
  TokenUsage usage_;
  bool scoring_prompt_ = false;
  std::deque<GenerationEvent> backlog_;
  size_t tokens_in_last_event_ = 0;
};

}  // namespace ropewalk::server::api
