// Usage: dump_logits [--predict | --f16] MODEL TOKEN_ID...
// Writes the f32 logits after each token to standard output, using an f32 KV cache. With --predict
// they are the prediction head's, and the first token is taken to follow the last. With --f16
// the cache is the default one.
#include <cstdio>
#include <string>
#include <vector>

#include "runtime/engine/loader.h"
#include "runtime/engine/scheduler.h"
#include "runtime/models/model.h"

namespace ropewalk::models {
namespace {

Status DumpLogits(const char* path, engine::Sequence& sequence, bool predict, DType kv_type) {
  RW_ASSIGN_OR_RETURN(const auto checkpoint, OpenCheckpoint(path));
  const engine::EngineOptions options = {
      .max_context = sequence.size(), .kv_type = kv_type, .own_drafts = predict};
  RW_ASSIGN_OR_RETURN(const engine::LoadedModel model, engine::LoadOnDevice(*checkpoint, options));
  engine::ModelRunner* runner = model.runner.get();
  engine::Scheduler scheduler(*model.cache, runner->logit_rows(), 1);
  scheduler.Add(sequence);
  std::vector<float> row(model.info.vocab_size);
  while (sequence.gap() > 0) {
    const engine::StepPlan& plan = scheduler.Plan();
    scheduler.FinishPlan();
    engine::Batch batch;
    batch.Add(sequence, plan.chunks[0].first, plan.chunks[0].end());
    for (int i = 0; i < batch.rows(); ++i) batch.output_rows.push_back(i);
    Rows hidden = runner->Forward(batch);
    if (predict) {
      for (const int i : batch.output_rows) {
        batch.token_ids[i] = sequence.tokens[(batch.positions[i] + 1) % sequence.size()];
      }
      RW_RETURN_IF_ERROR(runner->backend().EndStep());
      hidden = runner->Predict(batch);
    }
    const Rows logits = runner->Logits(hidden);
    for (const int i : batch.output_rows) {
      runner->backend().Download(logits[i], std::as_writable_bytes(std::span(row)));
      std::fwrite(row.data(), sizeof(float), row.size(), stdout);
    }
    RW_RETURN_IF_ERROR(runner->backend().EndStep());
    model.cache->Advance(sequence, plan.chunks[0].end());
  }
  return OkStatus();
}

}  // namespace
}  // namespace ropewalk::models

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const bool predict = argv[1] == std::string("--predict");
  const bool rounds = argv[1] == std::string("--f16");
  const int model = predict || rounds ? 2 : 1;
  ropewalk::engine::Sequence sequence;
  for (int i = model + 1; i < argc; ++i) sequence.tokens.push_back(std::stoi(argv[i]));
  const absl::Status status = ropewalk::models::DumpLogits(
      argv[model], sequence, predict, rounds ? ropewalk::DType::kF16 : ropewalk::DType::kF32);
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
