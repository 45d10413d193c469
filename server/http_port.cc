#include "server/http_port.h"

#include <ctime>
#include <utility>

#include "server/access/gate.h"
#include "server/access/limits.h"
#include "server/anthropic/messages.h"
#include "server/metrics/metrics.h"
#include "server/openai/routes.h"
#include "server/registry/model_registry.h"
#include "server/rest/status_routes.h"

namespace ropewalk::server {
namespace {

using rest::ApiCallPtr;
using rest::Dialect;
using rest::DialectOf;
using rest::JsonText;
using rest::Object;

constexpr std::string_view kModelPathPrefix = "/v1/models/";

using Listing = registry::ModelRegistry::Listing;

// A model's file does not say when it was made, so each has the time when the server started.
const std::time_t kCreated = rest::UnixSeconds();

JsonText Describe(const Listing& listing, Dialect dialect) {
  const JsonText context = listing.model ? JsonText(listing.model->info().max_context) : nullptr;
  if (dialect == Dialect::kOpenAi) {
    const bool from_hub = listing.model && !listing.model->commit.empty();
    return Object({{"id", listing.name},
                   {"object", "model"},
                   {"created", kCreated},
                   {"owned_by", "ropewalk"},
                   {"max_model_len", context},
                   {"commit", from_hub ? JsonText(listing.model->commit) : JsonText()}});
  }
  std::tm parts{};
  char created[32];
  std::strftime(created, sizeof(created), "%FT%TZ", gmtime_r(&kCreated, &parts));
  return Object({{"id", listing.name},
                 {"type", "model"},
                 {"display_name", listing.name},
                 {"created_at", created},
                 {"lifecycle", "active"},
                 {"max_input_tokens", context}});
}

std::vector<Listing> AvailableModels(const rest::ApiCall& call) {
  std::vector<Listing> models = call.server().models.Catalog();
  std::erase_if(models, [](const Listing& listing) { return !listing.available; });
  return models;
}

// GET /v1/models, which OpenAI's and Anthropic's clients both ask for.
void ListModels(const ApiCallPtr& call) {
  const std::vector<Listing> models = AvailableModels(*call);
  const JsonText data = rest::ArrayOf(
      models, [&](const Listing& listing) { return Describe(listing, call->dialect()); });
  if (call->dialect() == Dialect::kOpenAi) {
    return call->Answer(Object({{"object", "list"}, {"data", data}}));
  }
  call->Answer(Object({{"data", data},
                       {"has_more", false},
                       {"first_id", models.empty() ? nullptr : JsonText(models.front().name)},
                       {"last_id", models.empty() ? nullptr : JsonText(models.back().name)}}));
}

void GetModel(const ApiCallPtr& call) {
  const std::string name = call->path().substr(kModelPathPrefix.size());
  for (const Listing& listing : AvailableModels(*call)) {
    if (listing.name == name) return call->Answer(Describe(listing, call->dialect()));
  }
  call->Fail(NotFound("there is no model \"{}\"", Excerpt(name)));
}

template <void (*kHandler)(const ApiCallPtr&, rest::GenerationParser),
          rest::GenerationParser kParse>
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
     With<rest::Generate, openai::ParseChatCompletion>},
    {"POST", "/v1/completions", "Completions", With<rest::Generate, openai::ParseCompletion>},
    {"POST", "/v1/responses", "Responses", With<rest::Generate, openai::ParseResponse>},
    {"POST", "/v1/responses/input_tokens", "CountTokens",
     With<rest::CountTokens, openai::ParseResponse>},
    {"POST", "/v1/messages", "Messages", With<rest::Generate, anthropic::ParseAnthropicMessage>},
    {"POST", "/v1/messages/count_tokens", "CountTokens",
     With<rest::CountTokens, anthropic::ParseAnthropicMessage>},
    {"POST", "/v1/embeddings", "Embeddings", openai::Embed},
    {"POST", "/v1/rerank", "Rerank", openai::Rerank},
    {"POST", "/v2/rerank", "Rerank", openai::Rerank},
    {"POST", "/rerank", "Rerank", openai::Rerank},
    {"GET", "/v1/models", "Models", ListModels},
    {"GET", kModelPathPrefix, "Models", GetModel},
};

http::HttpPlan WrongMethod(const http::HttpHead& head, std::string_view method) {
  const std::string allowed(method == "GET" ? "GET, HEAD" : method);
  http::HttpResponse response =
      rest::ErrorResponse(DialectOf(head), InvalidArgument("this route takes {}", allowed));
  response.status = 405;
  response.headers.emplace_back("Allow", allowed);
  return {std::move(response)};
}

http::HttpPlan PlanCall(const ApiRoute& route, const http::HttpHead& head,
                        const api::ServiceContext& server) {
  const auto call = std::make_shared<rest::ApiCall>(route.name, DialectOf(head), head, server);
  if (const Status admitted = call->record().Admit(); !admitted.ok()) {
    return {call->Refusal(admitted), access::IsSlowRefusal(admitted)};
  }
  return {.max_body_bytes = access::kMaxRequestBytes,
          .handle =
              [call, &route](std::string body, std::shared_ptr<http::HttpResponder> responder) {
                call->Receive(std::move(body), std::move(responder));
                route.handle(call);
              },
          .refuse =
              [call](int status, const Status& reason) {
                http::HttpResponse response = call->Refusal(reason);
                response.status = status;
                return response;
              },
          .caller = call->record().caller()};
}

http::HttpPlan Route(const http::HttpHead& head, const api::ServiceContext& server) {
  for (const ApiRoute& route : kApiRoutes) {
    if (route.path.ends_with('/') ? !head.path.starts_with(route.path) : head.path != route.path) {
      continue;
    }
    return head.method == route.method ? PlanCall(route, head, server)
                                       : WrongMethod(head, route.method);
  }
  if (!head.path.starts_with("/v1/"))
    return rest::StatusRoutes(server.models, server.metrics)(head);
  return {
      rest::ErrorResponse(DialectOf(head), NotFound("there is no route {}", Excerpt(head.path)))};
}

}  // namespace

StatusOr<std::unique_ptr<net::Port>> StartHttpPort(const net::ListenAddress& address,
                                                   const api::ServiceContext& server,
                                                   const rest::OriginPolicy& origins) {
  for (const ApiRoute& route : kApiRoutes) server.metrics.DeclareRpc(route.name);
  return http::ServeHttp(
      {address, [&gate = server.gate] { return gate.tls(); }, server.gate.memory()},
      rest::GuardOrigins(origins,
                         [server](const http::HttpHead& head) { return Route(head, server); }));
}

}  // namespace ropewalk::server
