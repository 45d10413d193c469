// Drives an engine the way a server does.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runtime/engine/engine.h"
#include "runtime/engine/mailbox.h"
#include "runtime/engine/request.h"
#include "tests/support/device_rows.h"
#include "tests/support/random_model.h"

namespace ropewalk {

struct Answer {
  std::vector<engine::ScoredToken> prompt;
  std::vector<engine::ScoredToken> tokens;
  StatusOr<engine::FinishReason> end;
  std::vector<float> embedding;
  int cached_tokens = 0;
  int dropped_tokens = 0;

  std::vector<TokenId> ids() const;
  // Every id and the bits of every log-probability and of the embedding.
  std::vector<uint32_t> AllBits() const;
};

class Call {
 public:
  // The request must be accepted.
  Call(engine::Engine& engine, engine::EngineRequest request);

  // Reads only after being told to, so a lost notification hangs the test.
  Answer Finish();
  void Cancel() { handle_->Cancel(); }

 private:
  std::shared_ptr<engine::Doorbell> told_ = std::make_shared<engine::Doorbell>();
  std::shared_ptr<engine::RequestHandle> handle_;
};

inline Answer Generate(engine::Engine& engine, const engine::EngineRequest& request) {
  return Call(engine, request).Finish();
}

struct StepCounter : engine::EngineObserver {
  void OnStep(int sequences, int tokens, double /*seconds*/) override {
    rows += tokens;
    shared_steps += sequences > 1 ? 1 : 0;
    ++steps;
    if (after_step) after_step();
  }
  void OnPreemption() override { ++preemptions; }
  void OnPromptDone(int /*prompt_tokens*/, int cached) override { cached_tokens += cached; }
  void OnPagesEvicted(int pages) override { evicted += pages; }
  void OnPagesSpilled(int pages) override { spilled += pages; }
  void OnPagesRestored(int pages) override { restored += pages; }
  void OnDrafts(int tokens, int right) override {
    drafted += tokens;
    accepted += right;
  }
  void OnContextShift(int tokens) override { dropped += tokens; }

  std::atomic<int> steps = 0;
  std::atomic<int> shared_steps = 0;
  std::atomic<int> preemptions = 0;
  std::atomic<int> rows = 0;
  std::atomic<int> cached_tokens = 0;
  std::atomic<int> evicted = 0;
  std::atomic<int> spilled = 0;
  std::atomic<int> restored = 0;
  std::atomic<int> drafted = 0;
  std::atomic<int> accepted = 0;
  std::atomic<int> dropped = 0;
  int64_t overlapped_steps = 0;  // for the test to add to
  std::function<void()> after_step;
};

// Submits the requests from the engine's own thread, so that they all arrive before one step. This
// takes one more step, of one row.
std::vector<Answer> GenerateTogether(engine::Engine& engine,
                                     const std::vector<engine::EngineRequest>& requests);

// Every second layer sees only `window` tokens. The model must have RoPE.
void SlideEverySecondLayer(MemoryCheckpoint& model, int window);

// For EngineOptions::open_draft_model.
inline auto DraftsFrom(const MemoryCheckpoint& model) {
  return [model](const engine::EngineOptions&) -> StatusOr<std::unique_ptr<formats::Checkpoint>> {
    return std::make_unique<MemoryCheckpoint>(model);
  };
}

// A model, and a far smaller one that mostly agrees with it: the same, but for the later layers.
struct ModelPair {
  explicit ModelPair(RandomModelShape shape = {}, int target_layers = 8);

  MemoryCheckpoint target;
  MemoryCheckpoint draft;
};

// Each token must differ from the one before modulo 3. It is complete after `length` tokens.
class RotatingConstraint : public engine::TokenConstraint {
 public:
  explicit RotatingConstraint(int length, std::function<Status()> before_mask = {})
      : left_(length), before_mask_(std::move(before_mask)) {}

  Status FillMask(std::span<uint32_t> mask) override;
  Status Accept(int32_t token) override;
  bool IsComplete() const override { return left_ == 0; }
  std::unique_ptr<engine::TokenConstraint> Clone() const override {
    return std::make_unique<RotatingConstraint>(*this);
  }

 private:
  int left_;
  int banned_ = -1;
  std::function<Status()> before_mask_;
};

// Empty at first, and removed with this object.
struct TemporaryFolder {
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::string path;
};

std::vector<TokenId> RandomTokens(check::Random& random, int count, int vocab_size = 200);

// Bytes of a KV cache that holds one sequence of `tokens` tokens.
int64_t KvBytes(const formats::Checkpoint& model, int tokens, DType kv_type = DType::kF16);

}  // namespace ropewalk
