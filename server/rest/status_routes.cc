#include "server/rest/status_routes.h"

#include <absl/strings/ascii.h>
#include <arpa/inet.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "server/access/limits.h"
#include "server/metrics/metrics.h"
#include "server/registry/model_registry.h"
#include "server/rest/api_call.h"

namespace ropewalk::server::rest {
namespace {

constexpr const char* kMetricsType = "text/plain; version=0.0.4; charset=utf-8";

http::HttpResponse Probe(const Status& status, const char* good) {
  if (status.ok()) return {200, good};
  return {503, fmt::format("{}\n", Message(status))};
}

http::HttpResponse Answer(const http::HttpHead& head, const registry::ModelRegistry& models,
                          metrics::Metrics& metrics) {
  if (!IsProbe(head.path) && head.path != "/metrics") return {404, "no such route\n"};
  if (head.method != "GET") {
    return {.status = 405, .body = "this route takes GET\n", .headers = {{"Allow", "GET, HEAD"}}};
  }
  if (head.path == "/healthz") return Probe(models.Health(), "ok\n");
  if (IsProbe(head.path)) return Probe(models.Readiness(), "ready\n");
  return {200, metrics.Scrape(), kMetricsType};
}

// "example.com" of "Example.com:8000", and "::1" of "[::1]:8000".
std::string HostName(std::string_view authority) {
  const std::string_view name = authority.starts_with('[')
                                    ? authority.substr(1, authority.find(']') - 1)
                                    : authority.substr(0, authority.find(':'));
  return absl::AsciiStrToLower(std::string(name));
}

std::string MachineName() {
  char name[HOST_NAME_MAX + 1] = {};
  gethostname(name, HOST_NAME_MAX);
  return HostName(name);
}

class Guard {
 public:
  explicit Guard(OriginPolicy policy) : policy_(std::move(policy)) {
    for (const std::string_view origin : policy_.allowed) {
      if (origin == "*") continue;
      hosts_.push_back(HostName(origin.substr(origin.rfind('/') + 1)));
    }
  }

  bool Allows(std::string_view origin) const {
    return std::ranges::any_of(policy_.allowed, [&](std::string_view allowed) {
      return allowed == "*" || allowed == origin;
    });
  }

  Status Check(const http::HttpHead& head) const {
    // A page cannot send a key that it does not have.
    if (policy_.has_keys || IsProbe(head.path) || Allows("*")) return OkStatus();
    if (const std::string_view origin = head.Header("Origin"); !origin.empty() && !Allows(origin)) {
      return PermissionDenied("pages of {} may not use this server; see --allowed-origins",
                              Excerpt(origin));
    }
    // A page whose name has been pointed at loopback is its own origin, and its GETs name none.
    if (const std::string host = HostName(head.Header("Host")); policy_.loopback && !IsOurs(host)) {
      return PermissionDenied(
          "this server is on loopback, and does not answer as {0}; behind a proxy, give it API "
          "keys or --allowed-origins https://{0}",
          Excerpt(host));
    }
    return OkStatus();
  }

 private:
  // Whether no stranger's name server can be behind it.
  bool IsOurs(const std::string& host) const {
    in6_addr address{};
    return inet_pton(AF_INET, host.c_str(), &address) == 1 ||
           inet_pton(AF_INET6, host.c_str(), &address) == 1 || host.ends_with(".localhost") ||
           host.ends_with(".internal") || std::ranges::count(hosts_, host) > 0;
  }

  OriginPolicy policy_;
  std::vector<std::string> hosts_ = {"", "localhost", MachineName()};
};

http::HttpPlan Preflight(const http::HttpHead& head) {
  return {
      http::HttpResponse{.headers = {{"Access-Control-Allow-Methods", "GET, HEAD, POST"},
                                     {"Access-Control-Allow-Headers",
                                      std::string(head.Header("Access-Control-Request-Headers"))},
                                     {"Access-Control-Allow-Private-Network", "true"},
                                     {"Access-Control-Max-Age", "600"}}}};
}

}  // namespace

// /health is what llama-server and vLLM call /readyz.
bool IsProbe(std::string_view path) {
  return path == "/healthz" || path == "/readyz" || path == "/health";
}

http::HttpRouter StatusRoutes(const registry::ModelRegistry& models, metrics::Metrics& metrics) {
  return [&](const http::HttpHead& head) { return http::HttpPlan{Answer(head, models, metrics)}; };
}

http::HttpRouter GuardOrigins(OriginPolicy policy, http::HttpRouter router) {
  return [guard = Guard(std::move(policy)),
          router = std::move(router)](const http::HttpHead& head) {
    if (const Status allowed = guard.Check(head); !allowed.ok()) {
      return http::HttpPlan{ErrorResponse(DialectOf(head), allowed)};
    }
    const std::string_view origin = head.Header("Origin");
    if (origin.empty() || !guard.Allows(origin)) return router(head);
    http::HttpPlan plan = head.method == "OPTIONS" ? Preflight(head) : router(head);
    plan.headers = {
        {"Access-Control-Allow-Origin", std::string(origin)},
        {"Access-Control-Expose-Headers", "Request-Id, Retry-After, Retry-After-Ms, X-Request-Id"},
        {"Vary", "Origin"}};
    return plan;
  };
}

}  // namespace ropewalk::server::rest
