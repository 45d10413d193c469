// Put and Get. Each holds one chunk at a time, so a slow client slows only itself.
#pragma once

#include <grpcpp/support/server_callback.h>

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "runtime/graph/executable.h"
#include "server/rpc/call.h"
#include "server/rpc/stall_watch.h"
#include "server/tensor/tensor_host.h"
#include "server/tensor/tensor_messages.h"

namespace ropewalk {

// A copy to or from a GPU waits for its queued work, which a gRPC thread must not do.
inline void CopyNowOrSoon(TensorHost& host, const tensor::Device& device, Task copy) {
  if (device.gpu() == nullptr) return copy();
  host.copy_pool().Post(std::move(copy));
}

class PutReactor final : public grpc::ServerReadReactor<v1::PutRequest> {
 public:
  PutReactor(const Call& call, grpc::CallbackServerContext& context, TensorHost& host,
             v1::PutResponse& reply)
      : call_(call), context_(context), host_(host), reply_(reply) {
    Continue(call_.Admit());
  }

  void OnReadDone(bool ok) override {
    watch_.ClientMoved();
    if (!ok) return End(Store());
    if (const Status status = CheckChunk(); !status.ok()) return End(status);
    CopyNowOrSoon(host_, *device_, [this] { Continue(Write()); });
  }

  void OnDone() override { delete this; }

 private:
  Status CheckChunk() {
    const tensor::Payer payer(call_.caller().holder);
    if (device_ == nullptr) {
      if (!chunk_.has_spec()) return InvalidArgument("the first message of a Put has no spec");
      RW_ASSIGN_OR_RETURN(spec_, ReadPlainSpec(chunk_.spec()));
      RW_ASSIGN_OR_RETURN(device_, host_.FindDevice(chunk_.device()));
      RW_RETURN_IF_ERROR(graph::CheckRoom(*device_, spec_.bytes(), "a Put of " + ToString(spec_)));
    } else if (chunk_.has_spec() || !chunk_.device().empty()) {
      return InvalidArgument("only the first message of a Put may have a spec or a device");
    }
    const int64_t total = received_ + std::ssize(chunk_.data());
    return total > spec_.bytes() ? WrongSize(total) : OkStatus();
  }

  Status Write() {
    if (!tensor_) {
      const tensor::Payer payer(call_.caller().holder);
      RW_ASSIGN_OR_RETURN(tensor_, tensor::Tensor::Allocate(*device_, spec_));
    }
    const auto bytes = std::as_bytes(std::span(chunk_.data()));
    return tensor_->Write(bytes, std::exchange(received_, received_ + std::ssize(bytes)));
  }

  Status Store() {
    if (context_.IsCancelled()) return call_.Abandoned();
    if (!tensor_) return InvalidArgument("a Put ended with no valid message");
    if (received_ != spec_.bytes()) return WrongSize(received_);
    reply_.set_lease_seconds(host_.handles().lease_seconds());
    return StoreResult(*tensor_, {host_.handles(), call_.caller()}, *reply_.mutable_tensor());
  }

  Status WrongSize(int64_t sent) const {
    return InvalidArgument("{} takes {} bytes, but {} were sent", ToString(spec_), spec_.bytes(),
                           sent);
  }

  void Continue(const Status& status) {
    if (!status.ok()) return End(status);
    watch_.AwaitClient();
    StartRead(&chunk_);
  }

  void End(const Status& status) {
    tensor_.reset();
    Finish(call_.End(status));
  }

  const Call call_;
  grpc::CallbackServerContext& context_;
  StallWatch watch_{context_};
  TensorHost& host_;
  v1::PutResponse& reply_;
  v1::PutRequest chunk_;
  tensor::Spec spec_;
  tensor::Device* device_ = nullptr;
  std::optional<tensor::Tensor> tensor_;
  int64_t received_ = 0;
};

class GetReactor final : public grpc::ServerWriteReactor<v1::GetResponse> {
 public:
  GetReactor(const Call& call, TensorHost& host, const v1::GetRequest& request)
      : call_(call), host_(host) {
    const Status status = Open(request);
    status.ok() ? SendNext() : End(status);
  }

  void OnWriteDone(bool ok) override {
    watch_.ClientMoved();
    if (!ok) return End(call_.Abandoned());
    chunk_.clear_spec();
    SendNext();
  }

  void OnDone() override { delete this; }

 private:
  static constexpr int64_t kChunkBytes = int64_t{1} << 20;

  Status Open(const v1::GetRequest& request) {
    RW_RETURN_IF_ERROR(call_.Admit());
    RW_ASSIGN_OR_RETURN(tensor_,
                        Handles(host_.handles(), call_.caller()).FindTensor(request.handle()));
    if (tensor_->spec().packed) {
      return FailedPrecondition("a model's weight is packed; apply dequantize to read it");
    }
    WriteSpec(tensor_->spec(), *chunk_.mutable_spec());
    return OkStatus();
  }

  void SendNext() {
    CopyNowOrSoon(host_, tensor_->device(), [this] {
      std::string& data = *chunk_.mutable_data();
      data.resize(std::min(kChunkBytes, tensor_->bytes() - sent_));
      const Status status = tensor_->Read(std::as_writable_bytes(std::span(data)), sent_);
      if (!status.ok()) return End(status);
      sent_ += std::ssize(data);
      watch_.AwaitClient();
      if (sent_ < tensor_->bytes()) return StartWrite(&chunk_);
      tensor_.reset();
      StartWriteAndFinish(&chunk_, {}, call_.End(OkStatus()));
    });
  }

  void End(const Status& status) {
    tensor_.reset();
    Finish(call_.End(status));
  }

  const Call call_;
  StallWatch watch_{call_.context()};
  TensorHost& host_;
  std::optional<tensor::Tensor> tensor_;
  v1::GetResponse chunk_;
  int64_t sent_ = 0;
};

}  // namespace ropewalk
