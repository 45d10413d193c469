#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "runtime/tensor/graph/executable.h"
#include "server/tensor/tensor_host.h"
#include "server/tensor/tensor_messages.h"
#include "server/tensor/tensor_service.h"

namespace ropewalk::server::tensors {
namespace {

constexpr int64_t kGetChunkBytes = int64_t{1} << 20;

// A copy to or from a GPU waits for its queued work, which the port's thread must not do. Nor does
// it have the time for a large one.
void CopyNowOrSoon(const rpc::Call& call, const kernels::Device& device, size_t bytes, Task copy) {
  if (!device.is_gpu() && bytes <= api::Dispatcher::kLargeRequestBytes) return copy();
  call.server().tensors->copy_pool().Post(call.caller().holder, std::move(copy));
}

class Upload : public std::enable_shared_from_this<Upload> {
 public:
  explicit Upload(rpc::Call call) : call_(std::move(call)), host_(*call_.server().tensors) {}

  void ReadChunk() {
    call_.Read([this, self = shared_from_this()](std::optional<rpc::Payload> payload) {
      if (!payload) return End(Store());
      // The default device is a GPU if there is any.
      const kernels::Device& device = device_ != nullptr ? *device_ : host_.devices()[0];
      CopyNowOrSoon(call_, device, payload->size(), [this, self, payload = *payload] {
        const Status status = Take(payload);
        status.ok() ? ReadChunk() : End(status);
      });
    });
  }

 private:
  Status Take(const rpc::Payload& payload) {
    RW_ASSIGN_OR_RETURN(const auto chunk, payload.Parse<v1::PutRequest>());
    const tensor::devices::Payer payer(call_.caller().holder);
    if (device_ == nullptr) {
      if (!chunk.has_spec()) return InvalidArgument("the first message of a Put has no spec");
      RW_ASSIGN_OR_RETURN(spec_, ReadPlainSpec(chunk.spec()));
      RW_ASSIGN_OR_RETURN(device_, host_.FindDevice(chunk.device()));
      RW_RETURN_IF_ERROR(
          tensor::graph::CheckRoom(*device_, spec_.bytes(), "a Put of " + tensor::ToString(spec_)));
    } else if (chunk.has_spec() || !chunk.device().empty()) {
      return InvalidArgument("only the first message of a Put may have a spec or a device");
    }
    const int64_t total = received_ + std::ssize(chunk.data());
    if (total > spec_.bytes()) return WrongSize(total);
    if (!tensor_) {
      RW_ASSIGN_OR_RETURN(tensor_, tensor::Tensor::Allocate(*device_, spec_));
    }
    return tensor_->Write(std::as_bytes(std::span(chunk.data())), std::exchange(received_, total));
  }

  StatusOr<v1::PutResponse> Store() {
    RW_RETURN_IF_ERROR(call_.abandoned());
    if (!tensor_) return InvalidArgument("a Put ended with no valid message");
    if (received_ != spec_.bytes()) return WrongSize(received_);
    v1::PutResponse reply;
    reply.set_lease_seconds(host_.handles().lease_seconds());
    RW_RETURN_IF_ERROR(
        StoreResult(*tensor_, {host_.handles(), call_.caller()}, *reply.mutable_tensor()));
    return reply;
  }

  Status WrongSize(int64_t sent) const {
    return InvalidArgument("{} takes {} bytes, but {} were sent", tensor::ToString(spec_),
                           spec_.bytes(), sent);
  }

  // The memory is free before the client hears.
  void End(const StatusOr<v1::PutResponse>& reply) {
    tensor_.reset();
    call_.Reply(reply);
  }

  const rpc::Call call_;
  TensorHost& host_;
  tensor::Spec spec_;
  kernels::Device* device_ = nullptr;
  std::optional<tensor::Tensor> tensor_;
  int64_t received_ = 0;
};

class Download : public std::enable_shared_from_this<Download> {
 public:
  Download(rpc::Call call, tensor::Tensor tensor)
      : call_(std::move(call)), tensor_(std::move(tensor)) {}

  void SendNext() {
    const int64_t bytes = std::min(kGetChunkBytes, tensor_->bytes() - sent_);
    CopyNowOrSoon(call_, tensor_->device(), bytes, [this, self = shared_from_this(), bytes] {
      v1::GetResponse chunk;
      if (sent_ == 0) WriteSpec(tensor_->spec(), *chunk.mutable_spec());
      std::string& data = *chunk.mutable_data();
      data.resize(bytes);
      Status status = call_.abandoned();
      if (status.ok()) status = tensor_->Read(std::as_writable_bytes(std::span(data)), sent_);
      sent_ += bytes;
      if (status.ok() && sent_ < tensor_->bytes()) {
        return call_.Write(chunk, [self] { self->SendNext(); });
      }
      tensor_.reset();
      status.ok() ? call_.Reply(chunk) : call_.Finish(status);
    });
  }

 private:
  const rpc::Call call_;
  std::optional<tensor::Tensor> tensor_;
  int64_t sent_ = 0;
};

Status StartDownload(const rpc::Call& call, const rpc::Payload& payload) {
  RW_ASSIGN_OR_RETURN(const auto request, payload.Parse<v1::GetRequest>());
  const Handles handles(call.server().tensors->handles(), call.caller());
  RW_ASSIGN_OR_RETURN(tensor::Tensor tensor, handles.FindTensor(request.handle()));
  if (tensor.spec().packed) {
    return FailedPrecondition("a model's weight is packed; apply dequantize to read it");
  }
  std::make_shared<Download>(call, std::move(tensor))->SendNext();
  return OkStatus();
}

}  // namespace

void ServePut(const rpc::Call& call) { std::make_shared<Upload>(call)->ReadChunk(); }

void ServeGet(const rpc::Call& call, const rpc::Payload& request) {
  CopyNowOrSoon(call, tensor::graph::HostDevice(), request.size(), [=] {
    if (const Status started = StartDownload(call, request); !started.ok()) call.Finish(started);
  });
}

}  // namespace ropewalk::server::tensors
