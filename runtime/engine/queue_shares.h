// Bounds the open requests, and keeps any one tenant from taking every place in the queue.
#pragma once

#include <map>
#include <string>

#include "base/status.h"

namespace ropewalk {

class QueueShares {
 public:
  QueueShares(int max_sequences, int max_queue)
      : max_sequences_(max_sequences), max_queue_(max_queue) {}

  // A tenant may have as many requests waiting as there are places left. The nameless one, of a
  // server without API keys, may have them all.
  Status Enter(const std::string& tenant);
  void Leave(const std::string& tenant);

 private:
  int max_sequences_;
  int max_queue_;
  int total_ = 0;
  std::map<std::string, int> open_;
};

}  // namespace ropewalk
