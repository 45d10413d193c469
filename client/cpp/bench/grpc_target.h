#pragma once

#include <memory>
#include <string>

#include "client/cpp/bench/load.h"
#include "client/cpp/client.h"

namespace ropewalk::bench {

// Sends the load to Ropewalk's GenerateStream.
std::unique_ptr<Target> MakeGrpcTarget(const Client& client, const CallOptions& call,
                                       const std::string& model, const Load& load);

}  // namespace ropewalk::bench
