// What the engine is asked, and what it answers. It deals in token ids; text is the caller's.
#pragma once

#include <atomic>
#include <climits>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/sampling_params.h"
#include "base/status.h"
#include "base/system.h"
#include "runtime/models/embedding_usage.h"

namespace ropewalk::engine {

inline constexpr int kMaxTopLogprobs = 20;
// Of prompt and output together, when the context shifts.
inline constexpr int kMaxHistoryTokens = 1 << 24;
inline constexpr int kMaxCacheSaltBytes = 1024;
// Of one request in a step. Each token may take a mask, and a copy of the edits to its logits.
inline constexpr int kMaxStepClaims = 256;
inline constexpr int64_t kMaxClaimEditBytes = 16 << 20;

// Lets prompt and output outgrow the context: the oldest tokens after the first `keep` are dropped.
struct ContextShift {
  // Rounded up to whole pages, and to at least one: models fall apart without their first tokens.
  int keep = 0;
};

// Limits which tokens a request may produce, such as to those of a grammar.

// The state of one output, which must depend on the accepted tokens alone. One thread uses an
// object at a time, and never the engine's, so a slow call delays no step. Clones may be used, and
// destroyed, on other threads than the original.
class TokenConstraint {
 public:
  virtual ~TokenConstraint() = default;

  // Sets bit t % 32 of mask[t / 32] for each token t that may come next, with the end tokens if the
  // output may end here. The mask arrives zeroed, and covers EngineInfo::vocab_size. An error, or a
  // mask left empty, fails the request.
  virtual Status FillMask(std::span<uint32_t> mask) = 0;
  // Moves past a token. Each output token comes once and in order, resumed ones first; a stop token
  // does not come. A token that is not allowed, as a resumed one may be, is InvalidArgument.
  virtual Status Accept(int32_t token) = 0;
  // Whether nothing may follow. The request then ends with FinishReason::kStop.
  virtual bool IsComplete() const = 0;
  // A guess at the next tokens, as far as their text is all but fixed.
  virtual std::vector<TokenId> ForcedTokens() const { return {}; }
  // Speculation walks a copy through its drafts, up to once for each step.
  virtual std::unique_ptr<TokenConstraint> Clone() const = 0;
};

struct EngineRequest {
  std::vector<TokenId> prompt;
  // Output of an earlier attempt. It counts as generated, and is not sent again.
  std::vector<TokenId> resumed;
  SamplingParams sampling;
  // Counts resumed tokens, and may be 0. Output also ends at a context that cannot shift.
  std::optional<int> max_tokens;
  std::vector<TokenId> stop_tokens;  // the one that ends the output is sent
  bool logprobs = false;
  int top_logprobs = 0;
  // Scores the prompt from this index on, which is at least 1.
  std::optional<int> prompt_logprobs_from;
  int priority = 0;               // higher runs first and is preempted last
  bool outranks_tenants = false;  // otherwise, `priority` orders only the tenant's own requests
  Clock::time_point deadline = Clock::time_point::max();
  // Who asks, such as an API key's name. Tenants get fair shares of the steps and of the queue.
  std::string tenant;
  // Requests share cached pages only if their tenants and their salts are equal.
  std::string cache_salt;
  std::optional<ContextShift> context_shift;
  // The state before any output. The engine works on a clone, so requests may share one.
  std::shared_ptr<const TokenConstraint> constraint;
  // If set, nothing is generated: the answer is the prompt's pooled final hidden state.
  std::optional<models::Pooling> pooling;
  int second_text = INT_MAX;  // in a cross-encoder's pair, the index of its first token
  // Output that is said to follow. The request gives what it would without, but many tokens in each
  // step, and stops after the first token that is not the claimed one.
  std::optional<std::vector<TokenId>> claimed;
};

struct PoolingInput {
  std::vector<TokenId> tokens;
  int second_text = INT_MAX;
};

// Several prompts to pool. Each one's result depends on it alone, to the bit.
struct PoolingRequest {
  std::vector<PoolingInput> inputs;
  models::Pooling pooling = models::Pooling::kMean;
  std::string tenant;
  // May be null. Setting it ends the request before the next step.
  std::shared_ptr<const std::atomic<bool>> cancelled;
};

// One for each input. They are not normalized, and a score is its logit.
using Vectors = std::vector<std::vector<float>>;
using OnPooled = std::function<void(StatusOr<Vectors>)>;

struct TokenLogprob {
  TokenId id = 0;
  float logprob = 0;
  bool operator==(const TokenLogprob&) const = default;
};

// Log-probabilities are the model's own, before bias, penalties and temperature.
struct ScoredToken {
  TokenId id = 0;
  float logprob = 0;  // only if asked for
  std::vector<TokenLogprob> top;
  bool operator==(const ScoredToken&) const = default;
};

// kToolCalls is the server's reading of a kStop; the engine never gives it.
enum class FinishReason { kStop, kLength, kToolCalls };

// What a request has produced since it was last read.
struct EngineOutput {
  std::vector<ScoredToken> prompt;  // all of it comes before, or with, the first of `tokens`
  std::vector<ScoredToken> tokens;
  std::optional<StatusOr<FinishReason>> end;  // set on the last output alone
  std::vector<float> embedding;               // comes with `end`; not normalized
  // Totals so far, which come with every output that is not empty.
  int cached_tokens = 0;   // of the prompt, that were not computed for this request
  int dropped_tokens = 0;  // that the newest token's logits did not see, by context shift
};

}  // namespace ropewalk::engine
