#pragma once

#include "base/status.h"
#include "runtime/engine/engine.h"

namespace ropewalk {

Status ValidateOptions(const EngineOptions& options);
Status ValidateSampling(const SamplingParams& sampling, int vocab_size);
// The greatest `keep` of a context shift.
int MostKeptTokens(int context);
Status ValidateRequest(const EngineRequest& request, const EngineInfo& engine);
Status ValidateRequest(const PoolingRequest& request, const EngineInfo& engine);

}  // namespace ropewalk
