#pragma once

#include "base/status.h"
#include "runtime/engine/engine.h"

namespace ropewalk::engine {

// The values that a whole-number option may take. The settings table reads them from here.
struct OptionRange {
  int EngineOptions::* option;
  const char* flag;
  int least;
  int most;
};
inline constexpr int kMaxThreads = 1024;
inline constexpr OptionRange kOptionRanges[] = {
    {&EngineOptions::threads, "--threads", 0, kMaxThreads},
    {&EngineOptions::max_draft_tokens, "--draft-tokens", 1, kMaxDraftTokens},
    {&EngineOptions::max_batch_tokens, "--max-batch-tokens", 1, 1 << 16},
    {&EngineOptions::max_sequences, "--max-sequences", 1, 4096},
    {&EngineOptions::max_queue, "--max-queue", 0, 1 << 20},
};

Status ValidateOptions(const EngineOptions& options);
Status ValidateSampling(const SamplingParams& sampling, int vocab_size);
// The greatest `keep` of a context shift.
int MostKeptTokens(int context);
Status ValidateRequest(const EngineRequest& request, const EngineInfo& engine);
Status ValidateRequest(const PoolingRequest& request, const EngineInfo& engine);

}  // namespace ropewalk::engine
