#pragma once

#include <memory>

#include "server/core/service_context.h"

namespace grpc {
class Service;
}

namespace ropewalk {

// `context.tensors` is set.
std::unique_ptr<grpc::Service> MakeTensorService(const ServiceContext& context);

}  // namespace ropewalk
