// Finding models by name, and readiness. model_lifecycle.cc loads and unloads them.
#include "server/registry/model_registry.h"

#include <algorithm>
#include <utility>

#include "base/retry_hint.h"
#include "server/access/limits.h"

namespace ropewalk::server::registry {

void ModelRegistry::Close() {
  const Lock lock(mutex_);
  closed_ = true;
}

void ModelRegistry::Fail(const Status& error) {
  const Lock lock(mutex_);
  health_.Update(error);
  closed_ = true;
}

Status ModelRegistry::Health() const {
  const Lock lock(mutex_);
  return health_;
}

Status ModelRegistry::Readiness() const {
  const Lock lock(mutex_);
  if (closed_) return Unavailable("the server is shutting down");
  if (!started_) return Unavailable("the model is still loading");
  return OkStatus();
}

StatusOr<ModelHandle> ModelRegistry::Find(std::string_view name) {
  if (auto found = Acquire(name, nullptr)) return *std::move(found);
  return WithRetryHint(Unavailable("the model is still loading"), access::kOverloadRetryHint);
}

std::optional<StatusOr<ModelHandle>> ModelRegistry::Acquire(std::string_view name, Receiver later,
                                                            std::optional<models::ModelJob> job) {
  const Lock lock(mutex_);
  if (!started_) return Unavailable("the model is still loading");
  const StatusOr<Entry*> found = name.empty() && job ? ChooseFor(*job) : Lookup(name);
  if (!found.ok()) return found.status();
  const Entry& entry = **found;
  if (entry.resident != nullptr) return Lend(*entry.resident);
  if (!entry.available()) return NotFound("the model \"{}\" has been unloaded", entry.options.name);
  if (Status queued = Enqueue(entry.options, true, later); !queued.ok()) return queued;
  return std::nullopt;
}

StatusOr<ModelRegistry::Entry*> ModelRegistry::Lookup(std::string_view name) {
  for (Entry& entry : entries_) {
    if (name.empty() ? entry.available() : name == entry.options.name) return &entry;
  }
  std::string served;
  for (const Entry& entry : entries_) {
    if (entry.available()) served += fmt::format(", \"{}\"", entry.options.name);
  }
  if (served.empty()) return NotFound("this server has no model");
  return NotFound("there is no model \"{}\"; this server has {}", Excerpt(name), served.substr(2));
}

StatusOr<ModelRegistry::Entry*> ModelRegistry::ChooseFor(models::ModelJob job) {
  // Failing one that is made for it, a model that generates can also embed.
  for (const models::ModelJob wanted : {job, models::ModelJob::kGenerate}) {
    for (Entry& entry : entries_) {
      if (entry.available() && entry.options.made_for.value_or(wanted) == wanted) return &entry;
    }
  }
  return Lookup("");
}

// The handle only counts, so that no request's thread has to free a model.
ModelHandle ModelRegistry::Lend(Resident& resident) {
  ++resident.users;
  return {resident.model.get(), [this, &resident](const ServedModel* /*model*/) {
            const Lock lock(mutex_);
            resident.last_used = Clock::now();
            const bool watched = resident.retired || resident.idle_unload.count() > 0;
            if (--resident.users == 0 && watched) changed_.notify_all();
          }};
}

std::optional<ModelOptions> ModelRegistry::OptionsOf(std::string_view name) const {
  const Lock lock(mutex_);
  for (const Entry& entry : entries_) {
    if (entry.options.name == name) return entry.options;
  }
  return std::nullopt;
}

std::vector<ModelHandle> ModelRegistry::List() const {
  const Lock lock(mutex_);
  std::vector<ModelHandle> models;
  for (const Entry& entry : entries_) {
    if (entry.resident != nullptr) models.push_back(entry.resident->model);
  }
  return models;
}

std::vector<ModelRegistry::Listing> ModelRegistry::Catalog() const {
  const Lock lock(mutex_);
  std::vector<Listing> listings;
  if (!started_) return listings;
  for (const Entry& entry : entries_) {
    const std::string& name = entry.options.name;
    listings.push_back(
        {name, entry.resident != nullptr ? entry.resident->model : nullptr,
         std::ranges::any_of(jobs_, [&](const Job& job) { return job.options.name == name; }),
         entry.available()});
  }
  return listings;
}

std::vector<ModelHandle> ModelRegistry::InMemory() const {
  const Lock lock(mutex_);
  std::vector<ModelHandle> models;
  for (const Resident& resident : residents_) models.push_back(resident.model);
  return models;
}

ModelRegistry::Totals ModelRegistry::totals() const {
  const Lock lock(mutex_);
  return totals_;
}

}  // namespace ropewalk::server::registry
