#include "server/api/embedding_job.h"

#include <algorithm>
#include <utility>

#include "server/metrics/metrics.h"

namespace ropewalk::server::api {
namespace {

// The tokens, here and in the model's queue, and the results.
int64_t BytesHeldFor(const EmbeddingPlan& plan) {
  const models::EmbeddingUsage& usage = *plan.usage;
  const int pooled = usage.dense.empty() ? 0 : usage.dense.front().inputs;
  const int64_t floats =
      plan.work.pooling == models::Pooling::kScore ? 1 : std::max(pooled, usage.size);
  return 2 * int64_t{sizeof(TokenId)} * plan.result.prompt_tokens +
         std::ssize(plan.work.inputs) * (floats * int64_t{sizeof(float)} + 128);
}

}  // namespace

EmbeddingJob::EmbeddingJob(const ServiceContext& server, const access::Caller& caller,
                           size_t request_bytes, Done done)
    : server_(server), caller_(caller), request_bytes_(request_bytes), done_(std::move(done)) {}

void EmbeddingJob::Start(EmbeddingRequest request) {
  if (*ended_) return;
  const auto held = std::make_shared<const EmbeddingRequest>(std::move(request));
  server_.dispatcher.WithModel(
      caller_, held->model, request_bytes_,
      [self = shared_from_this(), held](const StatusOr<registry::ModelHandle>& model) {
        const Status status = model.ok() ? self->Submit(*model, *held) : model.status();
        if (!status.ok()) self->End(status);
      },
      held->query ? models::ModelJob::kRank : models::ModelJob::kEmbed);
}

Status EmbeddingJob::Submit(const registry::ModelHandle& model, const EmbeddingRequest& request) {
  RW_ASSIGN_OR_RETURN(plan_, PlanEmbedding(*model, request));
  RW_RETURN_IF_ERROR(caller_.memory.Hold(BytesHeldFor(plan_)));
  engine::PoolingRequest work = {std::move(plan_.work.inputs), plan_.work.pooling, caller_.tenant,
                                 ended_};
  const auto on_outputs = [self = shared_from_this()](StatusOr<engine::Vectors> outputs) {
    self->OnOutputs(std::move(outputs));
  };

  const std::lock_guard lock(mutex_);
  if (!done_) return OkStatus();
  model_ = model;
  return model->engine->Pool(std::move(work), on_outputs);
}

// This is the model's thread, which must not be the one to write out a large answer.
void EmbeddingJob::OnOutputs(StatusOr<engine::Vectors> outputs) {
  if (!outputs.ok()) return End(outputs.status());
  const size_t bytes = outputs->size() * outputs->front().size() * sizeof(float);
  const Task finish = [self = shared_from_this(),
                       held = std::make_shared<engine::Vectors>(*std::move(outputs))] {
    self->End(self->plan_.Finish(std::move(*held)));
  };
  const std::lock_guard lock(mutex_);
  if (!done_) return;
  server_.metrics.AddPromptTokens(plan_.result.prompt_tokens);
  server_.dispatcher.Run(caller_, bytes, finish);
}

void EmbeddingJob::End(StatusOr<EmbeddingResult> result) {
  std::unique_lock lock(mutex_);
  const Done done = std::exchange(done_, nullptr);
  const registry::ModelHandle model = std::move(model_);
  *ended_ = true;
  lock.unlock();
  if (done) done(std::move(result));
}

CallSummary Summarize(const EmbeddingResult& result) {
  return {result.model, result.prompt_tokens};
}

}  // namespace ropewalk::server::api
