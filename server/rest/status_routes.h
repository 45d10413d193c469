#pragma once

#include <string>
#include <vector>

#include "server/http/http_server.h"
#include "server/metrics/metrics.h"
#include "server/registry/model_registry.h"

namespace ropewalk::server::rest {

// The probes and /metrics, which need no key since probes and scrapers often cannot send one. Any
// other path gets a 404. The arguments outlive the router.
http::HttpRouter StatusRoutes(const registry::ModelRegistry& models, metrics::Metrics& metrics);

bool IsProbe(std::string_view path);

// Which web pages may use a port. A browser sends any page's requests to any address, loopback too,
// so on a server without keys this is all that stands between a page and the model.

struct OriginPolicy {
  std::vector<std::string> allowed;  // "*", or as browsers spell them
  bool has_keys = false;
  bool loopback = false;
};

// Refuses what the policy does not allow, answers preflights, and adds CORS headers to the rest.
http::HttpRouter GuardOrigins(OriginPolicy policy, http::HttpRouter router);

}  // namespace ropewalk::server::rest
