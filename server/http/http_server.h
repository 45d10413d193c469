// An asynchronous HTTP/1.1 server. Boost.Beast stays behind this header, since it is slow to
// compile.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "server/listen_address.h"

namespace ropewalk {

struct RouteRequest {
  std::string query;  // what follows "?", undecoded
  std::string body;
};

struct RouteResponse {
  int status = 200;
  std::string body;
  std::string content_type = "text/plain; charset=utf-8";
};

// The way back to one request's client. A handler may keep it and answer later, from any thread,
// while the server lives. Dropping it unanswered closes the connection.
class HttpResponder {
 public:
  virtual ~HttpResponder() = default;
  virtual void Send(RouteResponse response) = 0;
};

struct HttpRoute {
  std::string method;  // a GET route answers HEAD too
  std::string path;
  // Runs on the server's one thread, so it hands slow work to another.
  std::function<void(const RouteRequest&, const std::shared_ptr<HttpResponder>&)> handle;
};

// Destroying it closes the port and every connection.
class HttpServer {
 public:
  static StatusOr<std::unique_ptr<HttpServer>> Start(const ListenAddress& address,
                                                     std::vector<HttpRoute> routes);
  virtual ~HttpServer() = default;
  virtual int port() const = 0;
};

}  // namespace ropewalk
