#pragma once

#include "server/rpc/call.h"

namespace ropewalk {

// It needs a ServiceContext with `tensors`.
Service TensorService();

}  // namespace ropewalk
