#pragma once

#include <memory>

#include "server/core/gate.h"

namespace grpc {
class ServerCredentials;
}

namespace ropewalk {

// Each handshake uses the gate's material of that moment. The gate has TLS, and the result outlives
// the server that uses it.
std::shared_ptr<grpc::ServerCredentials> ReloadingTlsCredentials(const Gate& gate);

}  // namespace ropewalk
