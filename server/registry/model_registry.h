#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/status.h"
#include "server/registry/model_options.h"
#include "server/registry/served_model.h"

namespace ropewalk::server::registry {

// The models that requests can name: which are in memory, under one budget, and which load when
// asked for. A model that is replaced or unloaded stays until its last handle is dropped.
// Thread-safe. It must outlive the handles from Find and Acquire.
class ModelRegistry {
 public:
  // The options' budgets say what the model may take.
  using Loader = std::function<StatusOr<ModelHandle>(ModelOptions)>;
  using Receiver = std::function<void(StatusOr<ModelHandle>)>;

  static constexpr size_t kMaxModels = 256;
  static constexpr size_t kMaxWaitingLoads = 256;

  struct Listing {
    std::string name;
    ModelHandle model;  // null unless it is loaded
    bool loading = false;
    bool available = false;  // a request for it will be served, now or after a load
  };

  struct Totals {
    int64_t memory_budget_bytes = 0;
    int64_t loads = 0;
    int64_t failed_loads = 0;
    int64_t unloads = 0;
  };

  ~ModelRegistry();

  // Loads the models that are not on demand, in order, and then turns ready. With a
  // `memory_budget` of 0, those on the CPU share what `request_memory` leaves of the machine's.
  // Called once.
  Status Start(const std::vector<ModelOptions>& models, int64_t memory_budget, Loader loader,
               int64_t request_memory = 0);
  // Abandons the load in progress and fails those that wait. No receiver runs once it returns.
  void StopLoading();

  // Turns readiness off. Requests are still served.
  void Close();
  // The same, for a fault that only a restart mends.
  void Fail(const Status& error);
  // OK until Fail.
  Status Health() const;
  // OK from the end of Start until Close; otherwise Unavailable, saying why.
  Status Readiness() const;

  // An empty name is the first available model. One that has to load first starts to, and the
  // result is Unavailable with a retry hint.
  StatusOr<ModelHandle> Find(std::string_view name);
  // Like Find, but for a model that has to load it returns nothing and calls `later`, which must
  // not block, on another thread. With a `job`, an empty name is the first model that is made for
  // it, or that has never been read and so may be.
  std::optional<StatusOr<ModelHandle>> Acquire(std::string_view name, Receiver later,
                                               std::optional<models::ModelJob> job = {});

  // Loads a model and gives it its name, taking that from any model that has it. If the load
  // fails, nothing changes. `done` may run before Load returns.
  void Load(ModelOptions options, Receiver done);
  // A configured model stays known, and loads again as it did before.
  Status Unload(std::string_view name);
  std::optional<ModelOptions> OptionsOf(std::string_view name) const;

  // The loaded models, for a quick look; these handles do not count as use.
  std::vector<ModelHandle> List() const;
  // Those, and the ones that are configured but not loaded.
  std::vector<Listing> Catalog() const;
  // Those in memory, with the ones that only open calls still use.
  std::vector<ModelHandle> InMemory() const;
  Totals totals() const;

 private:
  // A model in memory.
  struct Resident {
    ModelHandle model;
    std::chrono::seconds idle_unload{0};
    int users = 0;
    Clock::time_point last_used = Clock::now();
    bool retired = false;  // no name leads to it
  };

  struct Entry {
    ModelOptions options;  // the name is filled in
    bool configured = false;
    Resident* resident = nullptr;

    bool available() const { return resident != nullptr || options.loads_itself(); }
  };

  struct Job {
    ModelOptions options;
    bool for_requests = false;  // as opposed to Load
    std::vector<Receiver> receivers;
  };

  using Lock = std::unique_lock<std::mutex>;

  // All but the two threads' loops need the lock.
  StatusOr<Entry*> Lookup(std::string_view name);
  StatusOr<Entry*> ChooseFor(models::ModelJob job);
  ModelHandle Lend(Resident& resident);
  Status Enqueue(const ModelOptions& options, bool for_requests, Receiver& receiver);
  StatusOr<Resident*> LoadAndInstall(Lock& lock, ModelOptions options);
  Resident& Install(ModelOptions options, ModelHandle model);
  void SetBudgets(engine::EngineOptions& options) const;
  std::vector<const Resident*> AllResidents() const;
  // `no_room` is the error of a load that did not fit.
  bool Competes(const Resident& resident, const Status& no_room) const;
  bool WouldFitWithout(const Status& no_room, const std::vector<const Resident*>& leaving) const;
  bool EvictOne(std::string_view except, const Status& no_room);
  void Retire(Entry& entry, const char* why);
  void RunLoads();
  void RunUnloads();

  Loader loader_;
  int64_t memory_budget_ = 0;
  int64_t request_memory_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Entry> entries_;
  std::list<Resident> residents_;
  std::deque<Job> jobs_;  // the first is in progress
  bool freeing_ = false;
  Totals totals_;
  bool started_ = false;
  bool closed_ = false;
  Status health_;
  std::atomic<bool> stopping_ = false;

  std::thread load_thread_;
  std::thread unload_thread_;
};

}  // namespace ropewalk::server::registry
