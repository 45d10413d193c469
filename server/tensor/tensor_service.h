#pragma once

#include "server/grpc/call.h"

namespace ropewalk::server::tensors {

// It needs a ServiceContext with `tensors`.
rpc::Service TensorService();

// Its Put and Get. Each holds one chunk at a time, so a slow client slows only itself.
void ServePut(const rpc::Call& call);
void ServeGet(const rpc::Call& call, const rpc::Payload& request);

}  // namespace ropewalk::server::tensors
