#include "runtime/engine/validate.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <string_view>
#include <type_traits>

#include "kernels/ops/step.h"
#include "runtime/engine/errors.h"

namespace ropewalk::engine {
namespace {

constexpr int kMaxInt = std::numeric_limits<int>::max();
constexpr int64_t kMaxBytes = std::numeric_limits<int64_t>::max();

// NaN is in no range.
template <typename T>
Status InRange(std::string_view name, T value, std::type_identity_t<T> least,
               std::type_identity_t<T> most) {
  if (value >= least && value <= most) return OkStatus();
  if (most == std::numeric_limits<T>::max()) {
    return InvalidArgument("{} is {}, but must be a finite number of at least {}", name, value,
                           least);
  }
  return InvalidArgument("{} is {}, but must be from {} to {}", name, value, least, most);
}

Status InVocabulary(std::string_view name, std::span<const TokenId> tokens, int vocab_size) {
  for (const TokenId token : tokens) {
    if (token >= 0 && token < vocab_size) continue;
    return InvalidArgument("{} has token id {}, but ids run from 0 to {}", name, token,
                           vocab_size - 1);
  }
  return OkStatus();
}

Status ValidateShift(const ContextShift& shift, const EngineInfo& engine) {
  if (!engine.can_shift) {
    return InvalidArgument("context_shift needs a model with RoPE, and a {} model has none",
                           engine.architecture);
  }
  const int most = MostKeptTokens(engine.max_context);
  if (most <= 0) {
    return InvalidArgument("context_shift needs a context of at least {} tokens, but it holds {}",
                           2 * kPageTokens, engine.max_context);
  }
  if (shift.keep >= 0 && shift.keep <= most) return OkStatus();
  return InvalidArgument("keep is {}, but with a context of {} tokens it must be from 0 to {}",
                         shift.keep, engine.max_context, most);
}

Status ValidateLength(const EngineRequest& request, int context) {
  const int64_t prompt = std::ssize(request.prompt);
  const int64_t known = prompt + std::ssize(request.resumed);
  if (prompt == 0) return InvalidArgument("the prompt is empty; it needs at least one token");
  RW_RETURN_IF_ERROR(InRange("max_tokens", request.max_tokens.value_or(0), 0, kMaxInt));
  if (request.context_shift) {
    if (known <= kMaxHistoryTokens) return OkStatus();
    return InvalidArgument("the request has {} tokens, but even a shifting context takes only {}",
                           known, kMaxHistoryTokens);
  }
  if (prompt + (request.max_tokens == 0 || request.pooling ? 0 : 1) > context) {
    return WithOverflow(
        InvalidArgument(
            "prompt has {} tokens, but the context holds {}, output included; shorten it or raise "
            "--max-context",
            prompt, context),
        {prompt, context});
  }
  if (known > context) {
    return WithOverflow(
        InvalidArgument("prompt and resume_token_ids have {} tokens, but the context holds {}",
                        known, context),
        {known, context});
  }
  return OkStatus();
}

}  // namespace

Status ValidateSampling(const SamplingParams& sampling, int vocab_size) {
  RW_RETURN_IF_ERROR(
      InRange("temperature", sampling.temperature, 0, std::numeric_limits<float>::max()));
  RW_RETURN_IF_ERROR(InRange("top_k", sampling.top_k, 0, kMaxInt));
  if (!(sampling.top_p > 0 && sampling.top_p <= 1)) {
    return InvalidArgument("top_p is {}, but must be above 0 and at most 1", sampling.top_p);
  }
  RW_RETURN_IF_ERROR(InRange("min_p", sampling.min_p, 0, 1));
  if (!(sampling.repetition_penalty > 0 && std::isfinite(sampling.repetition_penalty))) {
    return InvalidArgument("repetition_penalty is {}, but must be a finite number above 0",
                           sampling.repetition_penalty);
  }
  RW_RETURN_IF_ERROR(InRange("presence_penalty", sampling.presence_penalty, -2, 2));
  RW_RETURN_IF_ERROR(InRange("frequency_penalty", sampling.frequency_penalty, -2, 2));
  RW_RETURN_IF_ERROR(InVocabulary("suppress_tokens", sampling.suppressed, vocab_size));
  for (const auto& [token, bias] : sampling.logit_bias) {
    RW_RETURN_IF_ERROR(InVocabulary("logit_bias", {&token, 1}, vocab_size));
    RW_RETURN_IF_ERROR(InRange("logit_bias", bias, -100, 100));
  }
  return OkStatus();
}

int MostKeptTokens(int context) {
  // Enough must be left to move for the model to follow what is being said.
  const int moving = std::max(kPageTokens, context / 8);
  return (context - moving) / kPageTokens * kPageTokens;
}

Status ValidateOptions(const EngineOptions& options) {
  for (const auto& [option, flag, least, most] : kOptionRanges) {
    RW_RETURN_IF_ERROR(InRange(flag, options.*option, least, most));
  }
  // Its upper bound is the model's, which the memory plan checks.
  RW_RETURN_IF_ERROR(InRange("--max-context", options.max_context, 0, kMaxInt));
  RW_RETURN_IF_ERROR(InRange("--kv-cache-size", options.kv_cache_bytes, 0, kMaxBytes));
  RW_RETURN_IF_ERROR(InRange("--spill-memory", options.spill_memory_bytes, 0, kMaxBytes / 2));
  RW_RETURN_IF_ERROR(InRange("--spill-dir-size", options.spill_folder_bytes, 0, kMaxBytes));
  if (!options.prefix_cache && (options.spill_memory_bytes > 0 || !options.spill_folder.empty())) {
    return InvalidArgument("--spill-memory and --spill-dir need the prefix cache, which is off");
  }
  if (options.kv_type != DType::kF16 && options.kv_type != DType::kF32 &&
      options.kv_type != DType::kQ8_0) {
    return Unimplemented("KV type {} is not supported; use f16, f32 or q8_0",
                         Info(options.kv_type).name);
  }
  return OkStatus();
}

Status ValidateRequest(const EngineRequest& request, const EngineInfo& engine) {
  if (engine.headless && !request.pooling) {
    return FailedPrecondition(
        "this model was saved without lm_head, so it makes embeddings but no text or scores");
  }
  if (request.context_shift) RW_RETURN_IF_ERROR(ValidateShift(*request.context_shift, engine));
  RW_RETURN_IF_ERROR(ValidateLength(request, engine.max_context));
  if (request.cache_salt.size() > kMaxCacheSaltBytes) {
    return InvalidArgument("cache_salt has {} bytes, but at most {} are allowed",
                           request.cache_salt.size(), kMaxCacheSaltBytes);
  }
  if (request.pooling && request.prompt_logprobs_from) {
    return InvalidArgument("a request for an embedding cannot also score its prompt");
  }
  RW_RETURN_IF_ERROR(InVocabulary("the prompt", request.prompt, engine.vocab_size));
  RW_RETURN_IF_ERROR(InVocabulary("resume_token_ids", request.resumed, engine.vocab_size));
  RW_RETURN_IF_ERROR(InVocabulary("stop_token_ids", request.stop_tokens, engine.vocab_size));
  RW_RETURN_IF_ERROR(InRange("top_logprobs", request.top_logprobs, 0, kMaxTopLogprobs));
  RW_RETURN_IF_ERROR(
      InRange("prompt_logprobs_from", request.prompt_logprobs_from.value_or(1), 1, kMaxInt));
  return ValidateSampling(request.sampling, engine.vocab_size);
}

Status ValidateRequest(const PoolingRequest& request, const EngineInfo& engine) {
  if (request.inputs.empty()) return InvalidArgument("the request has no input");
  if ((request.pooling == models::Pooling::kScore) !=
      (engine.embedding->output == models::Pooling::kScore)) {
    return FailedPrecondition("a cross-encoder gives scores, and any other model vectors");
  }
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const EngineRequest one = {.prompt = request.inputs[i].tokens, .pooling = request.pooling};
    RW_RETURN_IF_ERROR(WithContext(ValidateRequest(one, engine), fmt::format("input {}", i)));
  }
  return OkStatus();
}

}  // namespace ropewalk::engine
