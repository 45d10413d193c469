// Turns the final hidden states of a prompt's tokens into one vector.
#pragma once

#include <span>
#include <vector>

#include "runtime/engine/request.h"

namespace ropewalk {

class Pooler {
 public:
  Pooler(Pooling pooling, int prompt_size);

  // The token whose state is wanted next. States are added in order, so chunking changes no bit.
  int next() const { return next_; }
  bool done() const { return next_ == end_; }
  // Returns whether the state is finite.
  bool Add(std::span<const float> state);
  std::vector<float> Result() const;

 private:
  int first_;
  int next_;
  int end_;
  std::vector<double> sum_;
};

}  // namespace ropewalk
