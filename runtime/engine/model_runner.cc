#include "runtime/engine/model_runner.h"

#include <algorithm>
#include <utility>

#include "base/trace.h"
#include "runtime/nn/weight_store.h"

namespace ropewalk::engine {
namespace {

constexpr int kMaxLogitRows = 64;

}  // namespace

ModelRunner::ModelRunner(kernels::Backend& backend, models::ModelConfig config,
                         const EngineOptions& options)
    : backend_(backend),
      config_(std::move(config)),
      rows_(options.max_batch_tokens),
      workspace_(config_.needs, rows_),
      logits_{nullptr, std::min(rows_, kMaxLogitRows), config_.logit_width},
      kv_{config_.needs.kv_layout(options.kv_type)} {}

int64_t ModelRunner::LogitBytes() const {
  return logits_.count * Rows::Stride(logits_.width) * int64_t{sizeof(float)};
}

Status ModelRunner::LoadWeights(const formats::Checkpoint& checkpoint,
                                const std::function<bool()>& abandon) {
  nn::WeightStore store(checkpoint, backend_, RoundsHalves(kv_.layout.type), abandon);
  const auto embedding = std::make_shared<models::EmbeddingUsage>(config_.embedding);
  embedding->LoadWeights(store);
  RW_ASSIGN_OR_RETURN(model_, models::LoadModel(config_, store));
  weights_ = {store.hash(), store.parameters(), store.bytes(), store.matrices(), embedding};
  return OkStatus();
}

Status ModelRunner::AllocateBuffers(int kv_pages) {
  RW_RETURN_IF_ERROR(workspace_.Allocate(backend_));
  RW_ASSIGN_OR_RETURN(logits_memory_, backend_.Allocate(LogitBytes()));
  logits_.data = reinterpret_cast<float*>(logits_memory_.get());
  kv_pages_ = kv_pages;
  RW_ASSIGN_OR_RETURN(kv_memory_, backend_.Allocate(kv_pages * kv_.layout.page_bytes()));
  kv_.pool = kv_memory_.get();
  return OkStatus();
}

std::vector<int> ModelRunner::windows() const {
  std::vector<int> windows(kv_.layout.groups);
  for (int group = 0; group < kv_.layout.groups; ++group) {
    windows[group] = kv_.layout.window_of(group);
  }
  return windows;
}

bool ModelRunner::SavePage(int group, PageId page, std::span<std::byte> bytes) {
  if (group < kv_.layout.groups) {
    backend_.DownloadPage(kv_.layout, PageAddress(page), bytes);
  } else {
    backend_.Download(PageAddress(page), bytes);
  }
  return backend_.EndStep().ok();
}

void ModelRunner::RestorePage(int group, std::span<const std::byte> bytes, PageId page) {
  if (group >= kv_.layout.groups) return backend_.Upload(bytes, PageAddress(page));
  backend_.UploadPage(kv_.layout, bytes, PageAddress(page));
}

const nn::Pass& ModelRunner::PassOver(const Batch& batch) {
  return pass_.emplace(
      nn::Pass{backend_, workspace_, steps_.Of(batch, kv_), batch.token_types, batch.given});
}

Rows ModelRunner::Logits(Rows hidden) {
  const Rows logits = logits_.Slice(0, hidden.count);
  model_->Logits(*pass_, hidden, logits);
  return logits;
}

Rows ModelRunner::ReadPooled(Rows hidden, std::vector<float>& host) {
  const bool ranks = config_.embedding.output == models::Pooling::kScore;
  const int width = ranks ? config_.logit_width : hidden.width;
  host.resize(hidden.count * Rows::Stride(width));
  const Rows read = {host.data(), hidden.count, width};
  const int piece = ranks ? logit_rows() : hidden.count;
  for (int first = 0; first < hidden.count; first += piece) {
    const Rows states = hidden.Slice(first, std::min(piece, hidden.count - first));
    backend_.Download(ranks ? Logits(states).data : states.data,
                      std::as_writable_bytes(std::span(read[first], read[first + states.count])));
  }
  return read;
}

void ModelRunner::Sample(Rows hidden, std::span<const SampleTask> tasks,
                         std::span<SampleResult> results) {
  for (int first = 0; first < hidden.count; first += logit_rows()) {
    const int count = std::min(logit_rows(), hidden.count - first);
    const Rows logits = Logits(hidden.Slice(first, count));
    const TraceSpan span("Sample");
    backend_.Sample(logits, tasks.subspan(first, count), results.subspan(first, count));
  }
}

}  // namespace ropewalk::engine
