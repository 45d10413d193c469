#include "client/cpp/embeddings.h"

#include <grpcpp/channel.h>

#include "client/cpp/connection.h"
#include "ropewalk/v1/generation.grpc.pb.h"

namespace ropewalk {

StatusOr<v1::EmbedResponse> Embed(const Client& client, const v1::EmbedRequest& request,
                                  const CallOptions& options) {
  for (Attempts attempts(client.connection(), options);;) {
    ClientCall call(client.connection(), attempts.options());
    const auto reader =
        v1::GenerationService::NewStub(attempts.channel())->Embed(&call.context, request);
    v1::EmbedResponse whole;
    for (v1::EmbedResponse piece; reader->Read(&piece);) whole.MergeFrom(piece);
    const Status status = call.Translate(reader->Finish());
    if (status.ok()) return whole;
    if (call.Transient(status) && attempts.WaitForNext(call, status)) continue;
    return options.stop.stop_requested() ? Cancelled("the call was cancelled") : status;
  }
}

StatusOr<v1::RerankResponse> Rerank(const Client& client, const v1::RerankRequest& request,
                                    const CallOptions& options) {
  v1::RerankResponse response;
  RW_RETURN_IF_ERROR(client.connection().Unary("/ropewalk.v1.GenerationService/Rerank", request,
                                               &response, options));
  return response;
}

}  // namespace ropewalk
