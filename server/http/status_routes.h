#pragma once

#include "server/http/http_server.h"

namespace ropewalk {

class Metrics;
class ModelRegistry;

// The probes and /metrics, which need no key since probes and scrapers often cannot send one. Any
// other path gets a 404. The arguments outlive the router.
HttpRouter StatusRoutes(const ModelRegistry& models, Metrics& metrics);

bool IsProbe(std::string_view path);

}  // namespace ropewalk
