// GenerationService's Embed and Rerank.
#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/server_callback.h>

#include "server/core/service_context.h"

namespace ropewalk {

grpc::ServerWriteReactor<grpc::ByteBuffer>* ServeEmbed(const ServiceContext& server,
                                                       grpc::CallbackServerContext& context,
                                                       const grpc::ByteBuffer& request);

grpc::ServerUnaryReactor* ServeRerank(const ServiceContext& server,
                                      grpc::CallbackServerContext& context,
                                      const grpc::ByteBuffer& request, grpc::ByteBuffer& response);

}  // namespace ropewalk
