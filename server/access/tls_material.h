#pragma once

#include <cstdint>
#include <string>

#include "base/status.h"

namespace ropewalk {

// What both ports need for TLS, in PEM.
struct TlsMaterial {
  std::string certificate_chain;
  std::string private_key;
  std::string client_ca;   // if not empty, every client must show a certificate that it signed
  int64_t generation = 0;  // rises with each reload
  int64_t expiry_unix_seconds = 0;
};

// Checks that a handshake could use the material today, and fills in the expiry.
Status CheckTlsMaterial(TlsMaterial& material);

}  // namespace ropewalk
