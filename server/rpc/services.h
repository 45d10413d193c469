#pragma once

#include <memory>

#include "server/core/dispatcher.h"
#include "server/core/metrics.h"
#include "server/core/model_registry.h"
#include "server/core/service_context.h"

namespace grpc {
class Service;
}

namespace ropewalk {

struct ModelSources;

std::unique_ptr<grpc::Service> MakeGenerationService(const ServiceContext& context);
// A new model takes from `defaults` what LoadModel does not say. Both outlive the service.
std::unique_ptr<grpc::Service> MakeModelService(const ServiceContext& context,
                                                const ModelSources& sources,
                                                const ModelOptions& defaults);

}  // namespace ropewalk
