#pragma once

#include <memory>

namespace grpc {
class CallbackServerContext;
}

namespace ropewalk {

// Cancels a call whose client keeps it waiting for a minute, as the HTTP port does. It must be
// destroyed by the end of the reactor's OnDone. Thread-safe.
class StallWatch {
 public:
  explicit StallWatch(grpc::CallbackServerContext& context);
  ~StallWatch();
  StallWatch(const StallWatch&) = delete;
  StallWatch& operator=(const StallWatch&) = delete;

  // Comes before a read, a write or a Finish is started, since the call may end at once.
  void AwaitClient();
  void ClientMoved();

 private:
  struct State;
  const std::shared_ptr<State> state_;
};

}  // namespace ropewalk
