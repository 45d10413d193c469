// Put and Get. Each holds one chunk at a time, so a slow client slows only itself.
#pragma once

#include "server/rpc/call.h"

namespace ropewalk {

void ServePut(const Call& call);
void ServeGet(const Call& call, const Payload& request);

}  // namespace ropewalk
