#pragma once

#include "server/grpc/call.h"

namespace ropewalk {

struct ModelSources;

Service GenerationService();
// A new model takes from `defaults` what LoadModel does not say. Both outlive the service.
Service ModelService(const ModelSources& sources, const ModelOptions& defaults);

}  // namespace ropewalk
