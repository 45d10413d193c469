// Limits which tokens a request may produce, such as to those of a grammar.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "base/status.h"

namespace ropewalk {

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
  // Speculation walks a copy through its drafts, up to once for each step.
  virtual std::unique_ptr<TokenConstraint> Clone() const = 0;
};

}  // namespace ropewalk
