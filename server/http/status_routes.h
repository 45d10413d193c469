#pragma once

#include <vector>

#include "server/core/metrics.h"
#include "server/core/model_registry.h"
#include "server/http/http_server.h"

namespace ropewalk {

// /healthz, /readyz and /metrics. The arguments outlive the routes.
std::vector<HttpRoute> StatusRoutes(const ModelRegistry& models, Metrics& metrics);

}  // namespace ropewalk
