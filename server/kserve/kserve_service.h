#pragma once

#include "server/grpc/call.h"

namespace ropewalk::server::kserve {

// The Open Inference Protocol: inference.GRPCInferenceService.
rpc::Service KServeService();

}  // namespace ropewalk::server::kserve
