#pragma once

#include "server/grpc/call.h"

namespace ropewalk {

// The Open Inference Protocol: inference.GRPCInferenceService.
Service KServeService();

}  // namespace ropewalk
