// Embeds with a model that generates text: each input is a request to its engine.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "base/status.h"
#include "runtime/encoder/encoder.h"
#include "runtime/engine/engine.h"

namespace ropewalk {

// Only a few inputs are in the engine's queue at a time, so that one call cannot fill it.
// Thread-safe.
class PooledRequests : public std::enable_shared_from_this<PooledRequests> {
 public:
  using Done = std::function<void(StatusOr<Vectors>)>;

  PooledRequests(Engine& engine, EncoderRequest work, Done done);

  // `done` is called at most once, before this returns or on the engine's thread.
  void Start();
  // The engine is not used after this returns, nor after `done` is called.
  void Cancel();

 private:
  void OnOutput(size_t index);
  // These need the lock.
  Status SubmitMore();
  Done Stop();

  Engine& engine_;
  std::mutex mutex_;
  EncoderRequest work_;
  Done done_;                                            // empty once stopped
  std::vector<std::shared_ptr<RequestHandle>> handles_;  // null for an input that has finished
  size_t finished_ = 0;
  Vectors results_;
};

}  // namespace ropewalk
