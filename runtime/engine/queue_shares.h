// Bounds the open requests, and keeps any one tenant from taking every place in the queue.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/status.h"

namespace ropewalk {

class QueueShares {
 public:
  QueueShares(int max_sequences, int max_queue, int64_t max_tokens = INT64_MAX)
      : max_sequences_(max_sequences), max_queue_(max_queue), max_tokens_(max_tokens) {}

  // A tenant may have as many requests, and tokens, waiting as there is room left for. The nameless
  // one, of a server without API keys, may have them all.
  Status Enter(const std::string& tenant, int64_t tokens = 0);
  void Leave(const std::string& tenant, int64_t tokens = 0);

 private:
  struct Held {
    int requests = 0;
    int64_t tokens = 0;
  };

  int max_sequences_;
  int max_queue_;
  int64_t max_tokens_;
  Held total_;
  std::map<std::string, Held> open_;
};

}  // namespace ropewalk
