#pragma once

#include <memory>

#include "server/core/service_context.h"

namespace grpc {
class Service;
}

namespace ropewalk {

// The Open Inference Protocol: inference.GRPCInferenceService.
std::unique_ptr<grpc::Service> MakeKServeService(const ServiceContext& context);

}  // namespace ropewalk
