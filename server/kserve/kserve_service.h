#pragma once

#include "server/rpc/call.h"

namespace ropewalk {

// The Open Inference Protocol: inference.GRPCInferenceService.
Service KServeService();

}  // namespace ropewalk
