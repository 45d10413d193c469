#pragma once

#include <memory>

#include "base/status.h"
#include "server/api/dispatcher.h"
#include "server/http/http_server.h"
#include "server/rest/status_routes.h"

namespace ropewalk::server {

// Serves the probes, the metrics, and OpenAI's and Anthropic's routes, with the gate's TLS.
StatusOr<std::unique_ptr<net::Port>> StartHttpPort(const net::ListenAddress& address,
                                                   const api::ServiceContext& server,
                                                   const rest::OriginPolicy& origins);

}  // namespace ropewalk::server
