// The HTTP requests that the hub needs, on libcurl.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"

namespace ropewalk::hub {

struct HttpSettings {
  std::string plain_proxy;  // for http://; libcurl reads the other proxy variables itself
  std::string ca_file;
  std::string ca_folder;
  int query_seconds = 0;  // for the whole of a request that is not a download
  int stall_seconds = 0;  // for a download that makes no progress
};

HttpSettings DefaultHttpSettings();

struct HttpReply {
  std::string Header(const std::string& lower_case_name) const;  // empty if it is missing

  int code = 0;
  std::map<std::string, std::string> headers;
  std::string redirect;  // an absolute URL, or empty
};

struct HttpRequest {
  std::string url;
  bool head = false;
  bool download = false;
  int64_t first_byte = 0;
  std::optional<int64_t> last_byte;
  // Gets the body of a successful response, piece by piece. An error ends the request.
  std::function<Status(const HttpReply&, std::string_view)> on_body;
  // Sees each redirect. True makes it the answer.
  std::function<bool(const HttpReply&)> stop_at;
};

// `kept` are the signs that need no escape there, beside those that never do.
std::string EscapeUrlPath(std::string_view path, std::string_view kept = "/");

// For one thread. The token goes only to the scheme, host and port of `endpoint`.
class HttpClient {
 public:
  HttpClient(const std::string& endpoint, std::string token, std::function<bool()> cancelled);

  // Follows redirects. A response of 400 or more is an error; kUnavailable is worth trying again,
  // after its retry hint if it has one.
  StatusOr<HttpReply> Send(const HttpRequest& request);

 private:
  StatusOr<HttpReply> SendOnce(const std::string& url, const HttpRequest& request);

  HttpSettings settings_ = DefaultHttpSettings();
  std::string trusted_origin_;
  std::string token_;
  std::function<bool()> cancelled_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace ropewalk::hub
