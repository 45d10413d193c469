#pragma once

#include <memory>

#include "server/core/dispatcher.h"
#include "server/core/metrics.h"
#include "server/core/model_registry.h"

namespace grpc {
class Service;
}

namespace ropewalk {

// What the services work with. All of it outlives them.
struct ServiceContext {
  const ModelRegistry& models;
  Dispatcher& dispatcher;
  Metrics& metrics;
};

std::unique_ptr<grpc::Service> MakeGenerationService(const ServiceContext& context);
std::unique_ptr<grpc::Service> MakeModelService(const ServiceContext& context);

}  // namespace ropewalk
