#pragma once

#include <mutex>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "server/core/served_model.h"

namespace ropewalk {

// The models that requests can name. Thread-safe.
class ModelRegistry {
 public:
  void Add(ModelHandle model);
  // Refuses new requests from now on. Those that hold a handle go on.
  void Close();
  // The same, for a fault that only a restart mends.
  void Fail(const Status& error);
  // OK until Fail.
  Status Health() const;

  // OK once a model is loaded and until Close; otherwise Unavailable, saying why.
  Status Readiness() const;
  // An empty name is the first model.
  StatusOr<ModelHandle> Find(std::string_view name) const;
  std::vector<ModelHandle> List() const;

 private:
  mutable std::mutex mutex_;
  std::vector<ModelHandle> models_;
  bool closed_ = false;
  Status health_;
};

}  // namespace ropewalk
