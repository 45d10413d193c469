#pragma once

#include "server/grpc/call.h"

namespace ropewalk {

// It needs a ServiceContext with `tensors`.
Service TensorService();

// Its Put and Get. Each holds one chunk at a time, so a slow client slows only itself.
void ServePut(const Call& call);
void ServeGet(const Call& call, const Payload& request);

}  // namespace ropewalk
