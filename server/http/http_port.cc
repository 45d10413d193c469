#include "server/http/http_port.h"

#include <utility>

#include "server/core/gate.h"
#include "server/core/limits.h"
#include "server/core/metrics.h"
#include "server/http/routes.h"
#include "server/http/status_routes.h"

namespace ropewalk {
namespace {

using http::ApiCallPtr;
using http::DialectOf;

template <void (*kHandler)(const ApiCallPtr&, http::GenerationParser),
          http::GenerationParser kParse>
void With(const ApiCallPtr& call) {
  kHandler(call, kParse);
}

struct ApiRoute {
  std::string_view method;
  std::string_view path;  // one that ends in a slash takes anything after it
  const char* name;       // in metrics and logs
  void (*handle)(const ApiCallPtr&);
};

constexpr ApiRoute kApiRoutes[] = {
    {"POST", "/v1/chat/completions", "ChatCompletions",
     With<http::Generate, http::ParseChatCompletion>},
    {"POST", "/v1/completions", "Completions", With<http::Generate, http::ParseCompletion>},
    {"POST", "/v1/responses", "Responses", With<http::Generate, http::ParseResponse>},
    {"POST", "/v1/responses/input_tokens", "CountTokens",
     With<http::CountTokens, http::ParseResponse>},
    {"POST", "/v1/messages", "Messages", With<http::Generate, http::ParseAnthropicMessage>},
    {"POST", "/v1/messages/count_tokens", "CountTokens",
     With<http::CountTokens, http::ParseAnthropicMessage>},
    {"POST", "/v1/embeddings", "Embeddings", http::Embed},
    {"POST", "/v1/rerank", "Rerank", http::Rerank},
    {"POST", "/v2/rerank", "Rerank", http::Rerank},
    {"POST", "/rerank", "Rerank", http::Rerank},
    {"GET", "/v1/models", "Models", http::ListModels},
    {"GET", http::kModelPathPrefix, "Models", http::GetModel},
};

HttpPlan WrongMethod(const HttpHead& head, std::string_view method) {
  const std::string allowed(method == "GET" ? "GET, HEAD" : method);
  HttpResponse response =
      ErrorResponse(DialectOf(head), InvalidArgument("this route takes {}", allowed));
  response.status = 405;
  response.headers.emplace_back("Allow", allowed);
  return {std::move(response)};
}

HttpPlan PlanCall(const ApiRoute& route, const HttpHead& head, const ServiceContext& server) {
  const auto call = std::make_shared<http::ApiCall>(route.name, DialectOf(head), head, server);
  if (const Status admitted = call->record().Admit(); !admitted.ok()) {
    return {call->Refusal(admitted), IsSlowRefusal(admitted)};
  }
  return {.max_body_bytes = kMaxRequestBytes,
          .handle =
              [call, &route](std::string body, std::shared_ptr<HttpResponder> responder) {
                call->Receive(std::move(body), std::move(responder));
                route.handle(call);
              },
          .refuse =
              [call](int status, const Status& reason) {
                HttpResponse response = call->Refusal(reason);
                response.status = status;
                return response;
              },
          .caller = call->record().caller()};
}

HttpPlan Route(const HttpHead& head, const ServiceContext& server) {
  for (const ApiRoute& route : kApiRoutes) {
    if (route.path.ends_with('/') ? !head.path.starts_with(route.path) : head.path != route.path) {
      continue;
    }
    return head.method == route.method ? PlanCall(route, head, server)
                                       : WrongMethod(head, route.method);
  }
  if (!head.path.starts_with("/v1/")) return StatusRoutes(server.models, server.metrics)(head);
  return {ErrorResponse(DialectOf(head), NotFound("there is no route {}", Excerpt(head.path)))};
}

}  // namespace

StatusOr<std::unique_ptr<Port>> StartHttpPort(const ListenAddress& address,
                                              const ServiceContext& server,
                                              const OriginPolicy& origins) {
  for (const ApiRoute& route : kApiRoutes) server.metrics.DeclareRpc(route.name);
  return ServeHttp(
      {address, [&gate = server.gate] { return gate.tls(); }, server.gate.memory()},
      GuardOrigins(origins, [server](const HttpHead& head) { return Route(head, server); }));
}

}  // namespace ropewalk
