#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "ropewalk/v1/generation.pb.h"

namespace ropewalk {

// Follows a stream's messages, so that it and the one that continues it read as one.
class Resumption {
 public:
  explicit Resumption(v1::GenerateRequest request) : request_(std::move(request)) {}

  bool started() const { return started_; }
  bool complete() const { return complete_; }
  bool possible() const { return !started_ || has_header_; }

  // What to ask a replica for the rest.
  v1::GenerateRequest NextRequest();
  // Removes from `message` what the reader has seen, and says if anything is left.
  bool Take(v1::GenerateStreamResponse& message);

 private:
  v1::GenerateRequest request_;  // gains the seed and the fingerprint
  bool started_ = false;
  bool has_header_ = false;
  bool complete_ = false;
  std::map<int, std::vector<int32_t>> tokens_;
  std::set<int> finished_;
  int prompt_scores_ = 0;
  int scores_to_skip_ = 0;
  int resumed_tokens_ = 0;
};

}  // namespace ropewalk
