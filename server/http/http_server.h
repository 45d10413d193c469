// An asynchronous HTTP/1.1 server.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"
#include "server/access/caller.h"
#include "server/net/port.h"

namespace ropewalk::server::http {

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

// A request up to its body.
struct HttpHead {
  std::string method;  // GET for a HEAD request
  std::string path;    // percent-decoded, without the query
  HttpHeaders headers;

  // The first header of this name, in any case; empty if there is none.
  std::string_view Header(std::string_view name) const;
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "text/plain; charset=utf-8";
  HttpHeaders headers;
};

// The way back to one request's client, for any thread. Call Send, or Begin and then Write, in the
// order that the bytes should go. Dropping it before the response is complete closes the
// connection. Callbacks run on the server's thread, or not at all once the server is gone.
class HttpResponder {
 public:
  // Told whether the bytes reached the socket. Waiting for it is what bounds a stream's memory.
  using Written = std::function<void(bool)>;

  virtual ~HttpResponder() = default;
  virtual void Send(HttpResponse response, Written written) = 0;
  // The response's body is the first piece.
  virtual void Begin(HttpResponse response, Written written) = 0;
  virtual void Write(std::string piece, bool last, Written written) = 0;
  // `left` is called if the connection ends before the response does.
  virtual void OnClose(std::function<void()> left) = 0;
};

// What to do with a request. Its functions run on the server's thread, and so must be quick.
struct HttpPlan {
  // If set, it is sent at once and the body is not read.
  std::optional<HttpResponse> response;
  bool slow = false;  // not at once, but in about a second
  size_t max_body_bytes = 0;
  // One of these two is called, unless the client leaves first. `refuse` words the answer to a
  // body that is malformed (400) or too large (413), or that the server has no room for (429 or
  // 413).
  std::function<void(std::string body, std::shared_ptr<HttpResponder>)> handle;
  std::function<HttpResponse(int status, const Status& reason)> refuse;
  // Whose share of the busy connections it takes, and whose memory the body.
  access::Caller caller;
  // Added to whichever response it gets.
  HttpHeaders headers;
};

using HttpRouter = std::function<HttpPlan(const HttpHead&)>;

StatusOr<std::unique_ptr<net::Port>> ServeHttp(net::PortOptions options, HttpRouter router);

}  // namespace ropewalk::server::http
