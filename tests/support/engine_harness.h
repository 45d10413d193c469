// Drives an engine the way a server does.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "runtime/engine/engine.h"
#include "runtime/engine/mailbox.h"
#include "tests/support/device_rows.h"
#include "tests/support/random_model.h"

namespace ropewalk {

struct Answer {
  std::vector<ScoredToken> prompt;
  std::vector<ScoredToken> tokens;
  StatusOr<FinishReason> end;

  std::vector<TokenId> ids() const;
  // Every id and the bits of every log-probability.
  std::vector<uint32_t> AllBits() const;
};

class Call {
 public:
  // The request must be accepted.
  Call(Engine& engine, EngineRequest request);

  // Reads only after being told to, so a lost notification hangs the test.
  Answer Finish();
  void Cancel() { handle_->Cancel(); }

 private:
  std::shared_ptr<Doorbell> told_ = std::make_shared<Doorbell>();
  std::shared_ptr<RequestHandle> handle_;
};

inline Answer Generate(Engine& engine, const EngineRequest& request) {
  return Call(engine, request).Finish();
}

struct StepCounter : EngineObserver {
  void OnStep(int sequences, int /*tokens*/, double /*seconds*/) override {
    shared_steps += sequences > 1 ? 1 : 0;
    ++steps;
    if (after_step) after_step();
  }
  void OnPreemption() override { ++preemptions; }

  std::atomic<int> steps = 0;
  std::atomic<int> shared_steps = 0;
  std::atomic<int> preemptions = 0;
  std::function<void()> after_step;
};

std::vector<TokenId> RandomTokens(Random& random, int count, int vocab_size = 200);

// Bytes of a KV cache that holds `tokens` tokens.
int64_t KvBytes(const Checkpoint& model, int tokens, DType kv_type = DType::kF16);

}  // namespace ropewalk
