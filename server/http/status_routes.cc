#include "server/http/status_routes.h"

#include "server/core/metrics.h"
#include "server/core/model_registry.h"

namespace ropewalk {
namespace {

constexpr const char* kMetricsType = "text/plain; version=0.0.4; charset=utf-8";

HttpResponse Probe(const Status& status, const char* good) {
  if (status.ok()) return {200, good};
  return {503, fmt::format("{}\n", Message(status))};
}

HttpResponse Answer(const HttpHead& head, const ModelRegistry& models, Metrics& metrics) {
  if (!IsProbe(head.path) && head.path != "/metrics") return {404, "no such route\n"};
  if (head.method != "GET") {
    return {.status = 405, .body = "this route takes GET\n", .headers = {{"Allow", "GET, HEAD"}}};
  }
  if (head.path == "/healthz") return Probe(models.Health(), "ok\n");
  if (IsProbe(head.path)) return Probe(models.Readiness(), "ready\n");
  return {200, metrics.Scrape(models), kMetricsType};
}

}  // namespace

// /health is what llama-server and vLLM call /readyz.
bool IsProbe(std::string_view path) {
  return path == "/healthz" || path == "/readyz" || path == "/health";
}

HttpRouter StatusRoutes(const ModelRegistry& models, Metrics& metrics) {
  return [&](const HttpHead& head) { return HttpPlan{Answer(head, models, metrics)}; };
}

}  // namespace ropewalk
