#pragma once

#include "server/rpc/call.h"

namespace ropewalk::kserve {

// ModelStreamInfer. Its requests run side by side, and each is admitted and counted as a call.
void ServeInferStream(const Call& call);

}  // namespace ropewalk::kserve
