// The half of ModelRegistry that loads, swaps and unloads models, one at a time.
#include <pthread.h>

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/retry_hint.h"
#include "base/system.h"
#include "runtime/engine/errors.h"
#include "server/access/limits.h"
#include "server/registry/model_registry.h"

namespace ropewalk::server::registry {
namespace {

// For the program itself and tokenizers.
constexpr int64_t kProgramBytes = 128 << 20;

// The reason may name the server's files, so it stays in the log.
Status ForRequests(const std::string& name, const Status& error, bool could_fit) {
  if (absl::IsResourceExhausted(error)) {
    if (!could_fit) return ResourceExhausted("\"{}\" is too large for this server's memory", name);
    return WithRetryHint(ResourceExhausted("there is no memory to load \"{}\" now", name),
                         access::kOverloadRetryHint);
  }
  return Unavailable("the model \"{}\" could not be loaded; the server's log says why", name);
}

}  // namespace

ModelRegistry::~ModelRegistry() { StopLoading(); }

Status ModelRegistry::Start(const std::vector<ModelOptions>& models, int64_t memory_budget,
                            Loader loader, int64_t request_memory) {
  if (models.size() > kMaxModels) {
    return InvalidArgument("there are {} models, but at most {} are allowed", models.size(),
                           kMaxModels);
  }
  Lock lock(mutex_);
  loader_ = std::move(loader);
  memory_budget_ = memory_budget;
  request_memory_ = request_memory;
  totals_.memory_budget_bytes =
      memory_budget > 0 ? memory_budget : UsableMemory() - kProgramBytes - request_memory;
  for (ModelOptions options : models) {
    options.name = ModelName(options);
    if (Lookup(options.name).ok()) {
      return InvalidArgument("two models are named \"{}\"; give one a model-name", options.name);
    }
    entries_.push_back({std::move(options), true});
  }
  unload_thread_ = std::thread([this] { RunUnloads(); });
  for (const Entry& entry : entries_) {
    if (!entry.options.on_demand) RW_RETURN_IF_ERROR(LoadAndInstall(lock, entry.options).status());
  }
  load_thread_ = std::thread([this] { RunLoads(); });
  started_ = true;
  return OkStatus();
}

void ModelRegistry::StopLoading() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (load_thread_.joinable()) load_thread_.join();
  if (unload_thread_.joinable()) unload_thread_.join();
}

void ModelRegistry::Load(ModelOptions options, Receiver done) {
  options.name = ModelName(options);
  Lock lock(mutex_);
  const Status queued =
      started_ ? Enqueue(options, false, done) : Unavailable("the server is still starting");
  lock.unlock();
  if (!queued.ok()) done(queued);
}

Status ModelRegistry::Unload(std::string_view name) {
  if (name.empty()) return InvalidArgument("name is empty; it must name the model to unload");
  const Lock lock(mutex_);
  if (!started_) return Unavailable("the server is still starting");
  RW_ASSIGN_OR_RETURN(Entry* const entry, Lookup(name));
  if (entry->resident != nullptr) Retire(*entry, "it was asked for");
  if (!entry->configured) entries_.remove_if([entry](const Entry& e) { return &e == entry; });
  return OkStatus();
}

Status ModelRegistry::Enqueue(const ModelOptions& options, bool for_requests, Receiver& receiver) {
  if (stopping_) return Unavailable("the server is shutting down");
  auto job = std::ranges::find_if(jobs_, [&](const Job& other) {
    return for_requests && other.for_requests && other.options.name == options.name;
  });
  if (job == jobs_.end()) {
    if (jobs_.size() >= kMaxWaitingLoads) {
      return WithRetryHint(ResourceExhausted("{} loads are waiting", jobs_.size()),
                           access::kOverloadRetryHint);
    }
    job = jobs_.insert(job, Job{options, for_requests});
    changed_.notify_all();
  }
  if (receiver) job->receivers.push_back(std::move(receiver));
  return OkStatus();
}

void ModelRegistry::RunLoads() {
  pthread_setname_np(pthread_self(), "rw-load");
  while (true) {
    Lock lock(mutex_);
    changed_.wait(lock, [this] { return stopping_ || !jobs_.empty(); });
    if (jobs_.empty()) return;
    const std::string name = jobs_.front().options.name;
    const bool for_requests = jobs_.front().for_requests;
    // An earlier job may have loaded, replaced or forgotten the model that requests wait for.
    const StatusOr<Entry*> entry = Lookup(name);
    const bool forgotten = for_requests && !entry.ok();
    StatusOr<Resident*> loaded;
    if (forgotten) {
      loaded = entry.status();
    } else if (for_requests && (*entry)->resident != nullptr) {
      loaded = (*entry)->resident;
    } else {
      loaded = LoadAndInstall(lock, for_requests ? (*entry)->options : jobs_.front().options);
      if (!loaded.ok()) LogError("could not load {}: {}", name, Message(loaded.status()));
      if (!loaded.ok() && for_requests)
        loaded =
            ForRequests(name, loaded.status(), WouldFitWithout(loaded.status(), AllResidents()));
    }
    const StatusOr<ModelHandle> result =
        loaded.ok() ? StatusOr<ModelHandle>(Lend(**loaded)) : loaded.status();
    const std::vector<Receiver> receivers = std::move(jobs_.front().receivers);
    jobs_.pop_front();
    lock.unlock();
    for (const Receiver& receiver : receivers) receiver(result);
  }
}

StatusOr<ModelRegistry::Resident*> ModelRegistry::LoadAndInstall(Lock& lock, ModelOptions options) {
  if (entries_.size() >= kMaxModels && !Lookup(options.name).ok()) {
    return FailedPrecondition("the server has {} models, the most allowed", kMaxModels);
  }
  ModelOptions abandonable = options;
  abandonable.engine.abandon_load = [this, other = options.engine.abandon_load] {
    return stopping_ || (other && other());
  };
  const auto unwanted = [](const Resident& r) { return r.retired && r.users == 0; };
  StatusOr<ModelHandle> model;
  do {
    changed_.wait(lock, [&] {
      return stopping_ || (!freeing_ && std::ranges::none_of(residents_, unwanted));
    });
    if (stopping_) break;
    SetBudgets(abandonable.engine);
    lock.unlock();
    model = loader_(abandonable);
    lock.lock();
  } while (absl::IsResourceExhausted(model.status()) && EvictOne(options.name, model.status()));

  if (model.ok()) {
    ++totals_.loads;
    return &Install(std::move(options), *std::move(model));
  }
  if (stopping_) return Unavailable("the server is shutting down");
  ++totals_.failed_loads;
  return model.status();
}

ModelRegistry::Resident& ModelRegistry::Install(ModelOptions options, ModelHandle model) {
  const StatusOr<Entry*> known = Lookup(options.name);
  Entry& entry = known.ok() ? **known : entries_.emplace_back();
  if (entry.resident != nullptr) Retire(entry, "it was replaced");
  entry.options = std::move(options);
  entry.options.made_for = model->made_for();
  entry.resident = &residents_.emplace_back(Resident{std::move(model), entry.options.idle_unload});
  changed_.notify_all();
  return *entry.resident;
}

void ModelRegistry::SetBudgets(engine::EngineOptions& options) const {
  int64_t taken = 0;
  for (const Resident& resident : residents_) {
    if (memory_budget_ > 0 || resident.model->info().device == "cpu") {
      taken += resident.model->memory_bytes();
    }
  }
  const int64_t left = std::max<int64_t>(totals_.memory_budget_bytes - taken, 1);
  options.request_memory_bytes = request_memory_;
  options.memory_budget_bytes = memory_budget_ > 0 ? left : 0;
  // A GPU knows what is free on it, and so does the CPU until a second model comes.
  options.host_budget_bytes = taken > 0 ? left : 0;
}

std::vector<const ModelRegistry::Resident*> ModelRegistry::AllResidents() const {
  std::vector<const Resident*> all;
  all.reserve(residents_.size());
  for (const Resident& resident : residents_) all.push_back(&resident);
  return all;
}

bool ModelRegistry::Competes(const Resident& resident, const Status& no_room) const {
  const std::optional<engine::Shortfall> lack = engine::ShortfallOf(no_room);
  return !lack || memory_budget_ > 0 || lack->on_gpu == (resident.model->info().device != "cpu");
}

bool ModelRegistry::WouldFitWithout(const Status& no_room,
                                    const std::vector<const Resident*>& leaving) const {
  const std::optional<engine::Shortfall> lack = engine::ShortfallOf(no_room);
  if (!lack) return true;
  int64_t freed = 0;
  bool alone = true;
  for (const Resident& resident : residents_) {
    if (!Competes(resident, no_room)) continue;
    const bool leaves = std::ranges::count(leaving, &resident) > 0;
    freed += leaves ? resident.model->memory_bytes() : 0;
    alone &= leaves;
  }
  return freed >= (alone ? lack->bytes_if_alone : lack->bytes);
}

// The one that has been idle longest, of those that will load again when they are needed.
bool ModelRegistry::EvictOne(std::string_view except, const Status& no_room) {
  Entry* oldest = nullptr;
  std::vector<const Resident*> idle;
  for (Entry& entry : entries_) {
    const Resident* resident = entry.resident;
    if (resident == nullptr || resident->users > 0 || !Competes(*resident, no_room)) continue;
    if (!entry.options.loads_itself() || entry.options.name == except) continue;
    idle.push_back(resident);
    if (oldest == nullptr || resident->last_used < oldest->resident->last_used) oldest = &entry;
  }
  if (oldest == nullptr || !WouldFitWithout(no_room, idle)) return false;
  Retire(*oldest, "another model needs its memory");
  return true;
}

void ModelRegistry::Retire(Entry& entry, const char* why) {
  LogInfo("unloading {} once its {} open calls end: {}", entry.options.name, entry.resident->users,
          why);
  std::exchange(entry.resident, nullptr)->retired = true;
  changed_.notify_all();
}

void ModelRegistry::RunUnloads() {
  pthread_setname_np(pthread_self(), "rw-unload");
  Lock lock(mutex_);
  while (!stopping_) {
    Clock::time_point next_check = Clock::time_point::max();
    for (Entry& entry : entries_) {
      const Resident* resident = entry.resident;
      if (resident == nullptr || resident->users > 0 || resident->idle_unload.count() == 0)
        continue;
      const Clock::time_point due = resident->last_used + resident->idle_unload;
      if (due <= Clock::now()) {
        Retire(entry, "it is idle");
      } else {
        next_check = std::min(next_check, due);
      }
    }
    const auto unwanted = std::ranges::find_if(residents_, [](const Resident& resident) {
      return resident.retired && resident.users == 0;
    });
    if (unwanted == residents_.end()) {
      changed_.wait_until(lock, next_check);
      continue;
    }
    ModelHandle model = std::move(unwanted->model);
    residents_.erase(unwanted);
    freeing_ = true;
    lock.unlock();
    const std::string name = model->name;
    model.reset();
    ReturnFreedMemory();
    LogInfo("unloaded {}", name);
    lock.lock();
    freeing_ = false;
    ++totals_.unloads;
    changed_.notify_all();
  }
}

}  // namespace ropewalk::server::registry
