#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "kernels/sampling.h"
#include "runtime/engine/request.h"

namespace ropewalk {

// One request's side of sampling: it keeps the bias and the penalties as edits to the logits.
class Sampler {
 public:
  Sampler(SamplingParams params, std::span<const TokenId> prompt);

  void Count(TokenId output);
  // For the next output token. Valid until Count is called.
  SampleTask Task() const;

 private:
  struct Seen {
    size_t edit = 0;
    int outputs = 0;
  };

  Seen& Find(TokenId token);

  SamplingParams params_;
  std::vector<LogitEdit> edits_;
  std::unordered_map<TokenId, Seen> seen_;
  uint32_t outputs_ = 0;
};

}  // namespace ropewalk
