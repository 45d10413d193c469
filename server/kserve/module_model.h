// A module that was compiled under a name, as the protocol sees it: inputs INPUT0, INPUT1 and so
// on, and outputs OUTPUT0 and so on.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/status.h"
#include "runtime/engine/request.h"
#include "server/access/caller.h"
#include "server/api/dispatcher.h"
#include "server/kserve/inference.pb.h"

namespace ropewalk::server::kserve {

std::vector<std::string> ModuleNames(const api::ServiceContext& server);
bool HasModule(const api::ServiceContext& server, const std::string& name);

Status DescribeModule(const api::ServiceContext& server, const std::string& name,
                      inference::ModelMetadataResponse& metadata);

// Moves the data out of `request` and queues the run, which polls `cancelled`. Unless this
// fails, `done` is called once, on another thread.
Status RunModule(const api::ServiceContext& server, const access::Caller& caller,
                 inference::ModelInferRequest& request, Clock::time_point deadline,
                 std::function<bool()> cancelled,
                 std::function<void(StatusOr<inference::ModelInferResponse>)> done);

}  // namespace ropewalk::server::kserve
