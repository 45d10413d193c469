// Runs one model: batches requests over a paged KV cache on a thread of its own.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"
#include "kernels/ops/operands.h"
#include "kernels/ops/step.h"
#include "runtime/engine/request.h"
#include "runtime/formats/checkpoint.h"
#include "runtime/models/embedding_usage.h"
#include "runtime/models/settings.h"

namespace ropewalk::kernels {
class Backend;
}
namespace ropewalk::kv::store {
class PageStore;
}

namespace ropewalk::engine {

inline constexpr int kMaxDraftTokens = 63;

struct EngineOptions {
  std::string device = "auto";  // auto, cpu or cuda[:N]
  int threads = 0;              // 0: UsableCores()
  int max_context = 0;          // 0: the model's own, or what the KV cache holds if that is less
  int64_t kv_cache_bytes = 0;   // 0: planned from the memory that is left
  DType kv_type = DType::kF16;  // F16, F32 or Q8_0
  int max_batch_tokens = 512;   // tokens in one step
  int max_sequences = 64;       // sequences that run at once
  int max_queue = 1024;         // sequences that may wait; more are refused
  // About the longest that a prompt holds up streams. 0: no limit. Unset: by the model's speed.
  std::optional<int> stream_step_ms;
  // The most that weights, buffers and KV cache may take together. 0: what the device has.
  int64_t memory_budget_bytes = 0;
  // The same, but only if the model turns out to run on the CPU.
  int64_t host_budget_bytes = 0;
  // What must be left of the host's memory for connections, requests and answers.
  int64_t request_memory_bytes = 0;
  models::RopeOverrides rope;

  bool prefix_cache = true;
  // Where evicted pages go: to host memory, to a folder, or to both. Models may share a folder.
  int64_t spill_memory_bytes = 0;
  std::string spill_folder;
  int64_t spill_folder_bytes = int64_t{4} << 30;

  // Speculation, which changes no output.
  bool prompt_lookup = true;
  std::function<StatusOr<std::unique_ptr<formats::Checkpoint>>(const EngineOptions&)>
      open_draft_model;
  // From the model's prediction head. Unset: if it has one that fits, and there is no draft model.
  std::optional<bool> own_drafts;
  int max_draft_tokens = 15;  // for one sequence in one step

  // Keeps the tilings that were quickest on a GPU, for the next load. Empty for none.
  std::string tuning_folder;

  // Polled while weights load; true ends the load with a Cancelled status.
  std::function<bool()> abandon_load;
  // Called once, on the engine's thread, if the device fails. Open requests have been ended with
  // the error, and no more are taken.
  std::function<void(const Status&)> on_device_failure;
  // Takes the place of `device` and `threads`, and of the check of a GPU's kernels.
  std::function<StatusOr<std::unique_ptr<kernels::Backend>>()> make_backend;
  // Takes the place of `spill_folder`.
  std::shared_ptr<kv::store::PageStore> spill_store;
  // Whether a step is submitted before the last one's results are in. Unset: on a GPU.
  std::optional<bool> overlap_steps;
  // What reading the weights costs a step, in rows. Unset: as measured.
  std::optional<double> fixed_step_cost;

  int64_t ReserveOn(bool gpu) const { return gpu ? 0 : request_memory_bytes; }
  // 0 for none.
  int64_t BudgetOn(bool gpu) const {
    return gpu || memory_budget_bytes > 0 ? memory_budget_bytes : host_budget_bytes;
  }
};

// What requests are told when their device fails. It is Unavailable, because another replica can
// resume them.
inline Status DeviceLost(std::string_view device, const Status& error) {
  return Unavailable("{} failed: {}", device, Message(error));
}

// Fixed at load.
struct EngineInfo {
  std::string architecture;
  std::string device;       // "cpu" or "cuda:0"
  std::string device_name;  // of a GPU, or of the CPU's instruction set
  std::string fingerprint;  // equal ones give equal bits, as far as both contexts reach
  int threads = 0;
  int vocab_size = 0;  // rows of the output matrix; the tokenizer may have fewer
  int max_context = 0;
  int64_t parameters = 0;
  int64_t weight_bytes = 0;
  int64_t kv_cache_bytes = 0;
  int64_t kv_cache_tokens = 0;
  int64_t device_memory_bytes = 0;
  int64_t device_memory_used_bytes = 0;
  DType kv_type = DType::kF16;
  int64_t memory_bytes = 0;  // what the model takes of a memory budget
  std::shared_ptr<const models::EmbeddingUsage> embedding =
      std::make_shared<models::EmbeddingUsage>();
  bool can_shift = false;
  bool headless = false;  // it gives embeddings, but no logits
  bool encoder = false;  // a prompt is one chunk whose tokens all see each other, and is not cached
};

struct EngineStats {
  int running = 0;
  int waiting = 0;
  int64_t kv_pages_used = 0;  // by open requests, in the model's cache
  int64_t kv_pages = 0;
  int64_t kv_pages_cached = 0;  // kept for reuse, and evicted on demand; not counted as used
  int64_t spill_memory_bytes = 0;
  int64_t spill_folder_bytes = 0;
  int64_t draft_pages_used = 0;
  int64_t overlapped_steps = 0;  // submitted while another was in flight
  GraphCounts graphs;
};

// Called on the engine's thread, so each method must be quick.
class EngineObserver {
 public:
  virtual ~EngineObserver() = default;
  virtual void OnStep(int /*sequences*/, int /*tokens*/, double /*seconds*/) {}
  virtual void OnFirstScheduled(double /*queue_seconds*/) {}
  virtual void OnFirstToken(double /*seconds_since_submit*/) {}
  virtual void OnNextToken(double /*seconds_since_last*/) {}
  virtual void OnPreemption() {}
  // Once for each request whose prompt has been computed.
  virtual void OnPromptDone(int /*prompt_tokens*/, int /*cached_tokens*/) {}
  virtual void OnPagesEvicted(int /*pages*/) {}
  virtual void OnPagesSpilled(int /*pages*/) {}
  virtual void OnPagesRestored(int /*pages*/) {}
  virtual void OnDrafts(int /*drafted*/, int /*accepted*/) {}
  virtual void OnContextShift(int /*dropped_tokens*/) {}
};

// The caller's end of a request. Thread-safe, and may outlive the engine.
class RequestHandle {
 public:
  // A request with this many unread tokens pauses until Read is called. Others go on.
  static constexpr int kMaxUnreadTokens = 256;

  virtual ~RequestHandle() = default;
  // Takes what has been produced so far, which may be nothing. Never blocks.
  virtual EngineOutput Read() = 0;
  // Ends the request, with a Cancelled status, and frees its pages by the next step.
  virtual void Cancel() = 0;
};

// Thread-safe. Destroying it ends the open requests with an Unavailable status.
class Engine {
 public:
  // `observer` may be null, and otherwise outlives the engine. The checkpoint need not.
  static StatusOr<std::unique_ptr<Engine>> Load(const formats::Checkpoint& checkpoint,
                                                const EngineOptions& options,
                                                EngineObserver* observer = nullptr);
  virtual ~Engine() = default;

  // Checks every field of the request and queues it. `on_output` is called, on the engine's thread
  // and with no lock held, when there is something new to Read: once, and then not again until
  // after a Read. It may run before Submit returns, and must not block. Every accepted request
  // gets exactly one `end`, after which `on_output` is destroyed.
  virtual StatusOr<std::shared_ptr<RequestHandle>> Submit(EngineRequest request,
                                                          std::function<void()> on_output) = 0;
  // Checks the request and queues it. If that succeeds, `done` is called once, on the engine's
  // thread, which it must not block.
  virtual Status Pool(PoolingRequest request, OnPooled done) = 0;

  virtual const EngineInfo& info() const = 0;
  virtual EngineStats stats() const = 0;

  // A weight matrix by its GGUF name, packed for info().device. It is read-only, and keeps its
  // memory alive after the engine is gone.
  virtual StatusOr<Matrix> FindWeight(std::string_view name) const {
    return NotFound("the model has no weight matrix named {}", name);
  }
};

}  // namespace ropewalk::engine
