#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "kernels/ops/sampling.h"
#include "runtime/engine/request.h"

namespace ropewalk::engine {

// One request's side of sampling: it keeps the bias and the penalties as edits to the logits.
class Sampler {
 public:
  Sampler(SamplingParams params, std::span<const TokenId> prompt);

  // If not, a task does not depend on which tokens were output.
  bool HasPenalties() const { return params_.HasPenalties(); }
  // How many drafts' edits fit in so many bytes.
  int64_t DraftsWithin(int64_t bytes) const;
  void Count(TokenId output);
  // For the output token that would follow `drafts`. Valid until Count is called, or Task is called
  // with as many drafts.
  SampleTask Task(std::span<const TokenId> drafts = {});

 private:
  struct Seen {
    size_t edit = 0;
    int outputs = 0;
  };

  Seen& Find(TokenId token);
  void Penalize(LogitEdit& edit, int outputs) const;
  std::span<const LogitEdit> EditsAfter(std::span<const TokenId> drafts);

  SamplingParams params_;
  std::vector<LogitEdit> edits_;
  std::vector<std::vector<LogitEdit>> draft_edits_;  // by the number of drafts
  std::unordered_map<TokenId, Seen> seen_;
  uint32_t outputs_ = 0;
};

}  // namespace ropewalk::engine
