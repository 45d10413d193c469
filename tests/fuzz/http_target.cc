// An input is what a client sends on one connection to the HTTP port.
#include "server/http/connection.h"
#include "tests/fuzz/scripted_port.h"
#include "tests/fuzz/target.h"

namespace ropewalk::fuzz {
namespace {

constexpr size_t kMaxBodyBytes = 300;

// The requests that reach a route.
std::vector<std::string> RequestsIn(std::string_view input, size_t piece) {
  const auto budget = std::make_shared<Shares>(1 << 20);
  std::vector<std::string> requests;
  const server::http::HttpRouter router =
      [&](const server::http::HttpHead& head) -> server::http::HttpPlan {
    if (head.path == "/now") return {server::http::HttpResponse()};
    if (head.path == "/slow") return {server::http::HttpResponse{401}, /*slow=*/true};
    const auto handle = [&requests, head](
                            const std::string& body,
                            const std::shared_ptr<server::http::HttpResponder>& responder) {
      Require(body.size() <= kMaxBodyBytes, "a body is within its limit");
      requests.push_back(JoinParts({head.method, head.path, body}));
      responder->Send({.headers = {{"Echo", head.path}}}, {});
    };
    return {.max_body_bytes = kMaxBodyBytes,
            .handle = handle,
            .refuse = [](int status,
                         const Status& /*reason*/) { return server::http::HttpResponse{status}; },
            .caller = {.memory = server::access::CallMemory(budget, "")}};
  };
  ScriptedPort port;
  const auto connection =
      std::make_shared<server::http::HttpConnection>(port.NewChannel(), port.commons, router);
  connection->Start();
  port.Send(input, piece);
  for (int hours = 1; hours <= 2; ++hours) {
    connection->Tick(std::chrono::steady_clock::now() + std::chrono::hours(hours), false);
    port.Settle();
  }
  Require(connection->closed(), "a silent connection is closed");
  Require(port.commons.busy_places.held() == 0, "a closed connection holds no place");
  Require(port.received.find("\nInjected") == std::string::npos, "a client's text is no header");
  return requests;
}

bool RunHttp(std::string_view input) {
  const std::vector<std::string> requests = RequestsIn(input, input.size());
  Require(RequestsIn(input, 1 + input.size() % 7) == requests,
          "requests do not depend on how their bytes are split");
  return !requests.empty();
}

}  // namespace

Target HttpTarget() {
  return {
      .run = RunHttp,
      .seeds = {"GET /a%20b?c=d HTTP/1.1\r\nHost: x\r\n\r\nHEAD /now HTTP/1.1\r\n\r\n",
                "POST /%0d%0aInjected HTTP/1.0\r\nContent-Length: 2\r\n\r\n{}",
                "POST /a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\nx"
                "GET /slow HTTP/1.1\r\nConnection: close\r\n\r\n",
                "POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
                "2;a=b\r\nxy\r\nA\r\n0123456789\r\n0\r\nTrailer: t\r\n\r\nGET /b HTTP/1.1\r\n\r\n"},
      .words = {"\r\n", "\n", "\r\n ", "Content-Length: 3\r\n", "Transfer-Encoding: chunked\r\n",
                "gzip, ", "ffffffffffffffff", "18446744073709551615", "-1", "301", "%",
                "Upgrade: h2c\r\n"},
  };
}

}  // namespace ropewalk::fuzz
