// Usage: dump_logits [--predict] MODEL TOKEN_ID...
// Writes the f32 logits after each token to standard output, using an f32 KV cache. With --predict
// they are the prediction head's, and the first token is taken to follow the last.
#include <cstdio>
#include <string>
#include <vector>

#include "runtime/engine/loader.h"
#include "runtime/engine/scheduler.h"
#include "runtime/models/open.h"

namespace ropewalk {
namespace {

Status DumpLogits(const char* path, Sequence& sequence, bool predict) {
  RW_ASSIGN_OR_RETURN(const auto checkpoint, OpenCheckpoint(path));
  const EngineOptions options = {
      .max_context = sequence.size(), .kv_type = DType::kF32, .own_drafts = predict};
  RW_ASSIGN_OR_RETURN(const LoadedModel model, LoadOnDevice(*checkpoint, options));
  ModelRunner* runner = model.runner.get();
  Scheduler scheduler(*model.cache, runner->logit_rows(), 1);
  scheduler.Add(sequence);
  std::vector<float> row(model.info.vocab_size);
  while (sequence.gap() > 0) {
    const StepPlan& plan = scheduler.Plan();
    scheduler.FinishPlan();
    std::vector<int32_t> all_rows(plan.chunks[0].tokens);
    for (int i = 0; i < std::ssize(all_rows); ++i) all_rows[i] = i;
    Rows hidden = runner->Forward(plan, all_rows);
    if (predict) {
      std::vector<int32_t> next = all_rows;
      for (int32_t& i : next) i = sequence.tokens[(plan.chunks[0].first + i + 1) % sequence.size()];
      RW_RETURN_IF_ERROR(runner->backend().EndStep());
      hidden = runner->Predict(next, all_rows);
    }
    const Rows logits = runner->Logits(hidden);
    for (const int i : all_rows) {
      runner->backend().Download(logits[i], std::as_writable_bytes(std::span(row)));
      std::fwrite(row.data(), sizeof(float), row.size(), stdout);
    }
    RW_RETURN_IF_ERROR(runner->backend().EndStep());
    model.cache->Advance(sequence, plan.chunks[0].end());
  }
  return OkStatus();
}

}  // namespace
}  // namespace ropewalk

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const bool predict = argv[1] == std::string("--predict");
  const int model = predict ? 2 : 1;
  ropewalk::Sequence sequence;
  for (int i = model + 1; i < argc; ++i) sequence.tokens.push_back(std::stoi(argv[i]));
  const absl::Status status = ropewalk::DumpLogits(argv[model], sequence, predict);
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
