// Parses one HTTP/1.1 request from bytes as they come.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "server/http/http_server.h"

namespace ropewalk {

class RequestReader {
 public:
  static constexpr size_t kMaxHeaderBytes = size_t{16} << 10;

  struct Fault {
    int status = 0;
    std::string reason;
  };

  RequestReader();
  ~RequestReader();

  // Each takes what it can use from the front of `input`.
  std::optional<Fault> ReadHead(std::string& input);
  std::optional<Fault> ReadBody(std::string& input, size_t max_bytes);
  bool has_head() const;
  bool complete() const;

  // These need the head.
  HttpHead Head() const;
  bool wants_body() const;  // false for the method HEAD
  bool is_http_1_0() const;
  bool keep_alive() const;
  bool expects_continue() const;

  std::string& body();

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace ropewalk
