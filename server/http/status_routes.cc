#include "server/http/status_routes.h"

#include <utility>

namespace ropewalk {
namespace {

HttpRoute Get(std::string path, std::function<RouteResponse()> answer) {
  return {"GET", std::move(path),
          [answer = std::move(answer)](const RouteRequest& /*request*/, const auto& responder) {
            responder->Send(answer());
          }};
}

RouteResponse Probe(const Status& status, const char* good) {
  if (status.ok()) return {200, good};
  return {503, fmt::format("{}\n", Message(status))};
}

}  // namespace

std::vector<HttpRoute> StatusRoutes(const ModelRegistry& models, Metrics& metrics) {
  constexpr const char* kMetricsType = "text/plain; version=0.0.4; charset=utf-8";
  return {
      Get("/healthz", [&] { return Probe(models.Health(), "ok\n"); }),
      Get("/readyz", [&] { return Probe(models.Readiness(), "ready\n"); }),
      Get("/metrics", [&] { return RouteResponse{200, metrics.Scrape(models), kMetricsType}; }),
  };
}

}  // namespace ropewalk
