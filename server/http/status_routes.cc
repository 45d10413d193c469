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

RouteResponse Readiness(const Status& status) {
  if (status.ok()) return {200, "ready\n"};
  return {503, fmt::format("{}\n", Message(status))};
}

}  // namespace

std::vector<HttpRoute> StatusRoutes(const ModelRegistry& models, Metrics& metrics) {
  constexpr const char* kMetricsType = "text/plain; version=0.0.4; charset=utf-8";
  return {
      Get("/healthz", [] { return RouteResponse{200, "ok\n"}; }),
      Get("/readyz", [&] { return Readiness(models.Readiness()); }),
      Get("/metrics", [&] { return RouteResponse{200, metrics.Scrape(models), kMetricsType}; }),
  };
}

}  // namespace ropewalk
