#pragma once

#include <string>

namespace ropewalk::server::net {

struct ListenAddress {
  std::string host;  // a name, or an IPv4 or IPv6 address without brackets
  int port = 0;      // 0 picks a free one

  std::string ToString() const {
    const bool ipv6 = host.find(':') != std::string::npos;
    return (ipv6 ? "[" + host + "]" : host) + ":" + std::to_string(port);
  }
};

}  // namespace ropewalk::server::net
