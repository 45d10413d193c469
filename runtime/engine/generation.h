// One request inside the engine: which logits it needs, what they mean, and when it is over.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/sampling.h"
#include "runtime/engine/mailbox.h"
#include "runtime/engine/sampler.h"
#include "runtime/engine/scheduler.h"

namespace ropewalk {

// Used by the engine's thread alone, once it is made. The request must be valid.
class Generation : public Sequence {
 public:
  Generation(EngineRequest request, const EngineInfo& engine, EngineObserver& observer,
             std::shared_ptr<Mailbox> mailbox, std::function<void()> on_output);

  // Before a step: takes note of the reader's state and of the deadline.
  void Poll(Clock::time_point now);
  void NoteScheduled(Clock::time_point now);

  // Whether the logits that follow token `index` are wanted, and what to do with them.
  bool WantsLogits(int index) const;
  SampleTask TaskAt(int index) const;
  void Accept(int index, const SampleResult& result, Clock::time_point now);

  void Fail(Status error);
  bool ended() const { return ended_; }
  // Hands what is new to the reader.
  void Publish();

  Clock::time_point deadline() const { return deadline_; }

 private:
  void NoteOutput(TokenId token);
  void EndIfComplete();

  EngineObserver& observer_;
  std::shared_ptr<Mailbox> mailbox_;
  std::function<void()> on_output_;
  Sampler sampler_;
  std::vector<TokenId> stop_tokens_;  // sorted
  int prompt_size_;
  int max_size_;
  // The first prompt token that is still to be scored. Recomputed tokens are not scored again.
  int next_scored_;
  bool logprobs_;
  int top_logprobs_;
  Clock::time_point deadline_;
  Clock::time_point submitted_ = Clock::now();
  std::optional<Clock::time_point> last_token_time_;
  bool scheduled_ = false;
  // Why no more tokens are wanted. The prompt may still need scoring.
  std::optional<FinishReason> finish_;
  bool ended_ = false;
  EngineOutput news_;
};

}  // namespace ropewalk
