#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>

#include "base/status.h"
#include "server/api/call_record.h"
#include "server/api/dispatcher.h"
#include "server/api/embedding_request.h"
#include "server/registry/served_model.h"

namespace ropewalk::server::api {

// One call for embeddings or a ranking, on any protocol. Thread-safe.
class EmbeddingJob : public std::enable_shared_from_this<EmbeddingJob> {
 public:
  // Called once. A result comes on a worker thread, and an error on any.
  using Done = std::function<void(StatusOr<EmbeddingResult>)>;

  EmbeddingJob(const ServiceContext& server, const access::Caller& caller, size_t request_bytes,
               Done done);

  // Call it on a worker thread.
  void Start(EmbeddingRequest request);
  // Ends the job with `reason` at once, unless it has ended.
  void Cancel(const Status& reason) { End(reason); }

 private:
  Status Submit(const registry::ModelHandle& model, const EmbeddingRequest& request);
  void OnOutputs(StatusOr<engine::Vectors> outputs);
  void End(StatusOr<EmbeddingResult> result);

  const ServiceContext server_;
  const access::Caller caller_;
  const size_t request_bytes_;
  EmbeddingPlan plan_;  // fixed before the model has the work

  std::mutex mutex_;
  Done done_;  // empty once the job has ended; the server may then be gone
  registry::ModelHandle model_;
  const std::shared_ptr<std::atomic<bool>> ended_ = std::make_shared<std::atomic<bool>>(false);
};

// For the call's log line.
CallSummary Summarize(const EmbeddingResult& result);

}  // namespace ropewalk::server::api
