// Parses one HTTP/1.1 request from bytes as they come, and writes its response.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "server/http/http_server.h"

namespace ropewalk::server::http {

class HttpCodec {
 public:
  static constexpr size_t kMaxHeaderBytes = size_t{16} << 10;

  struct Fault {
    int status = 0;
    std::string reason;
  };

  HttpCodec();
  ~HttpCodec();

  // Each takes what it can use from the front of `input`.
  std::optional<Fault> ReadHead(std::string& input);
  std::optional<Fault> ReadBody(std::string& input, size_t max_bytes);
  bool has_head() const;
  bool complete() const;

  // These need the head.
  HttpHead Head() const;
  bool keep_alive() const;
  bool expects_continue() const;

  std::string& body();

  // If the response is not `whole`, its body is the first piece, and Frame writes the others.
  std::string Write(const HttpResponse& response, bool whole, bool keep_alive) const;
  std::string Frame(std::string_view piece, bool last) const;

 private:
  bool wants_body() const;  // false for the method HEAD
  bool is_http_1_0() const;

  struct Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace ropewalk::server::http
