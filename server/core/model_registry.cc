#include "server/core/model_registry.h"

#include <string>
#include <utility>

#include "server/core/limits.h"

namespace ropewalk {

void ModelRegistry::Add(ModelHandle model) {
  const std::lock_guard lock(mutex_);
  models_.push_back(std::move(model));
}

void ModelRegistry::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
}

void ModelRegistry::Fail(const Status& error) {
  const std::lock_guard lock(mutex_);
  health_.Update(error);
  closed_ = true;
}

Status ModelRegistry::Health() const {
  const std::lock_guard lock(mutex_);
  return health_;
}

Status ModelRegistry::Readiness() const {
  const std::lock_guard lock(mutex_);
  if (closed_) return Unavailable("the server is shutting down");
  if (models_.empty()) return Unavailable("the model is still loading");
  return OkStatus();
}

StatusOr<ModelHandle> ModelRegistry::Find(std::string_view name) const {
  RW_RETURN_IF_ERROR(Readiness());
  std::string served;
  for (const ModelHandle& model : List()) {
    if (name.empty() || name == model->name) return model;
    served += fmt::format("{}\"{}\"", served.empty() ? "" : ", ", model->name);
  }
  return NotFound("there is no model \"{}\"; this server has {}", Excerpt(name), served);
}

std::vector<ModelHandle> ModelRegistry::List() const {
  const std::lock_guard lock(mutex_);
  return models_;
}

}  // namespace ropewalk
