#pragma once

namespace ropewalk {

class Dispatcher;
class Gate;
class Metrics;
class ModelRegistry;
class TensorHost;

// What the gRPC services and the HTTP routes work with. All of it outlives them.
struct ServiceContext {
  ModelRegistry& models;
  Dispatcher& dispatcher;
  Metrics& metrics;
  Gate& gate;
  TensorHost* tensors = nullptr;
};

}  // namespace ropewalk
