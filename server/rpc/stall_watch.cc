#include "server/rpc/stall_watch.h"

#include <grpcpp/alarm.h>
#include <grpcpp/server_context.h>

#include <chrono>
#include <mutex>
#include <optional>

#include "server/core/limits.h"

namespace ropewalk {

using std::chrono::steady_clock;

// An alarm is set once a minute, and not for each message.
struct StallWatch::State : std::enable_shared_from_this<State> {
  void SetAlarm(steady_clock::duration wait) {
    alarm.emplace().Set(std::chrono::system_clock::now() + wait,
                        [self = shared_from_this()](bool rang) {
                          if (rang) self->Check();
                        });
  }

  void Check() {
    const std::lock_guard lock(mutex);
    alarm.reset();
    if (context == nullptr || !waiting_since) return;
    const steady_clock::duration left = *waiting_since + kStalledClientTime - steady_clock::now();
    if (left.count() > 0) return SetAlarm(left);
    context->TryCancel();
  }

  std::recursive_mutex mutex;  // TryCancel may end the call, and so the watch, before it returns
  grpc::CallbackServerContext* context = nullptr;
  std::optional<steady_clock::time_point> waiting_since;
  std::optional<grpc::Alarm> alarm;
};

StallWatch::StallWatch(grpc::CallbackServerContext& context) : state_(std::make_shared<State>()) {
  state_->context = &context;
}

StallWatch::~StallWatch() {
  const std::lock_guard lock(state_->mutex);
  state_->context = nullptr;
  state_->alarm.reset();
}

void StallWatch::AwaitClient() {
  const std::lock_guard lock(state_->mutex);
  state_->waiting_since = steady_clock::now();
  if (!state_->alarm) state_->SetAlarm(kStalledClientTime);
}

void StallWatch::ClientMoved() {
  const std::lock_guard lock(state_->mutex);
  state_->waiting_since.reset();
}

}  // namespace ropewalk
