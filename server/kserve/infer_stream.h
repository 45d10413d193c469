#pragma once

#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/server_callback.h>

#include "server/core/service_context.h"

namespace ropewalk::kserve {

using BidiReactor = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

// ModelStreamInfer. Its requests run side by side, and each is admitted and counted as a call.
BidiReactor* ServeInferStream(grpc::CallbackServerContext& context, const ServiceContext& server);

}  // namespace ropewalk::kserve
