// What each unary RPC of TensorService does, apart from gRPC and from the thread that it runs on.
#pragma once

#include <vector>

#include "base/status.h"
#include "ropewalk/v1/tensor.pb.h"
#include "runtime/tensor/graph/op_list.h"
#include "server/access/caller.h"
#include "server/tensor/tensor_host.h"

namespace ropewalk::server::tensors {

struct TensorCall {
  TensorHost& host;
  const access::Caller& caller;
  tensor::Context context;  // on the default device

  Handles handles() const { return {host.handles(), caller}; }
};

// An Apply that has been checked, and has freed what it was asked to.
struct PlannedApply {
  tensor::graph::OpList ops;
  std::vector<v1::Keep> keep;
};

StatusOr<PlannedApply> PlanApply(const TensorCall& call, const v1::ApplyRequest& request);
StatusOr<v1::ApplyResponse> RunApply(const TensorCall& call, PlannedApply planned);

StatusOr<v1::ApplyResponse> Answer(const TensorCall& call, const v1::ApplyRequest& request);
StatusOr<v1::InferResponse> Answer(const TensorCall& call, const v1::InferRequest& request);
StatusOr<v1::CompileResponse> Answer(const TensorCall& call, const v1::CompileRequest& request);
StatusOr<v1::ExecuteResponse> Answer(const TensorCall& call, const v1::ExecuteRequest& request);
StatusOr<v1::TransferResponse> Answer(const TensorCall& call, const v1::TransferRequest& request);
StatusOr<v1::FreeResponse> Answer(const TensorCall& call, const v1::FreeRequest& request);
StatusOr<v1::RenewResponse> Answer(const TensorCall& call, const v1::RenewRequest& request);
StatusOr<v1::OpenWeightResponse> Answer(const TensorCall& call,
                                        const v1::OpenWeightRequest& request);
StatusOr<v1::ListDevicesResponse> Answer(const TensorCall& call,
                                         const v1::ListDevicesRequest& request);

}  // namespace ropewalk::server::tensors
