#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "server/grpc/call.h"
#include "server/registry/model_options.h"

namespace ropewalk::server::rpc {

Service GenerationService();
// A new model takes from `defaults` what LoadModel does not say. Both outlive the service.
Service ModelService(const registry::ModelSources& sources, const registry::ModelOptions& defaults);

// gRPC's health and reflection services. Neither needs a key.

// Thread-safe. It outlives its calls.
class HealthService {
 public:
  Service Methods();
  void Set(const std::string& service, bool serving);
  // A watch would otherwise keep its connection open through shutdown.
  void EndWatches();

 private:
  struct Watch {
    Call call;
    std::string service;
  };

  void StartWatch(const Call& call, const std::string& service);
  // Needs the lock.
  void Tell(const Watch& watch) const;

  std::mutex mutex_;
  std::map<std::string, bool> serving_;
  std::map<uint64_t, Watch> watches_;
  uint64_t watches_started_ = 0;
};

// Both versions, which differ only in name.
std::vector<Service> ReflectionServices(std::vector<std::string> service_names);

}  // namespace ropewalk::server::rpc
