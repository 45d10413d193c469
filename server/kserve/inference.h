#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/status.h"
#include "server/api/call_record.h"
#include "server/api/event_stream.h"
#include "server/grpc/call.h"
#include "server/kserve/inference.pb.h"
#include "server/kserve/text_model.h"

namespace ropewalk::server::kserve {

inline constexpr const char* kModelVersion = "1";

// False if a model has the name too: any user can publish a module, and must not take its calls.
bool NamesModule(const api::ServiceContext& server, const std::string& name);
Status CheckVersion(const std::string& version);

// One ModelInferRequest, whether it came alone or on a stream. Thread-safe.
class Inference : public std::enable_shared_from_this<Inference> {
 public:
  struct Reply {
    Status status;
    inference::ModelInferResponse response;  // with an error, only the request's id
    bool last = true;
    api::CallSummary summary;
  };
  // It must not block. After a reply that is not the last, nothing happens until Continue.
  using Reader = std::function<void(Reply)>;

  Inference(const api::ServiceContext& server, api::CallRecord call, Clock::time_point deadline,
            bool may_stream);

  // Admits the call, which the caller ends. `reader` may run before this returns.
  void Start(const rpc::Payload& request, Reader reader);
  void Continue();
  // Makes `reason` the next reply, unless the last one is already on its way.
  void Cancel(const Status& reason);

 private:
  Status Dispatch(const rpc::Payload& payload);
  Status Generate(inference::ModelInferRequest& request, size_t request_bytes);
  void OnEvent(const StatusOr<api::GenerationEvent>& event);
  void Send(StatusOr<inference::ModelInferResponse> response, bool last = true);
  Status cancellation();

  const api::ServiceContext server_;
  const api::CallRecord call_;
  const Clock::time_point deadline_;
  const bool may_stream_;

  // One step runs at a time, and has these to itself.
  Reader reader_;
  access::CallMemory request_memory_;
  std::string id_;
  bool stream_ = false;
  std::optional<TextAnswer> answer_;
  api::CallSummary summary_;

  std::mutex mutex_;
  Status cancellation_;
  std::shared_ptr<api::EventStream> generation_;  // set once
};

// ModelStreamInfer. Its requests run side by side, and each is admitted and counted as a call.
void ServeInferStream(const rpc::Call& call);

}  // namespace ropewalk::server::kserve
