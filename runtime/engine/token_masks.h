// Runs requests' token constraints on other threads, while the engine runs the forward pass.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/task_pool.h"
#include "runtime/engine/mailbox.h"
#include "runtime/engine/request.h"

namespace ropewalk::engine {

// One request's masks: for its next token, and for the token after each of its drafts.
class TokenMasks {
 public:
  struct Progress {
    int masks = 0;  // ends early at a draft that is not allowed
    bool complete = false;
    Status status;
  };

  TokenMasks(std::unique_ptr<TokenConstraint> constraint, int vocab_size);

  // For the engine's thread.
  void Note(TokenId output) { unsent_.push_back(output); }
  // Whether the last job was for the output as it now stands.
  bool current() const { return started_ && unsent_.empty(); }
  bool busy() const;
  // Sets up a job, which Run must then do. No other may be under way. Only one that looks ahead
  // finds forced tokens.
  void Prepare(std::span<const TokenId> drafts, bool looks_ahead);
  // Takes what is ready by the deadline. The job then stops, though not before its first mask.
  Progress Collect(Clock::time_point deadline);
  std::span<uint32_t> Mask(int depth) { return std::span(masks_).subspan(depth * words_, words_); }
  // What must follow, if `token` is sampled under a mask that has been collected.
  std::vector<TokenId> ForcedAfter(int depth, TokenId token) const;

  // For a worker. Returns whether the engine gave up waiting, and so needs to be woken.
  bool Run();

 private:
  Status Fill(TokenConstraint& constraint, int depth);
  Status FillAll();
  // Returns whether more masks are wanted.
  bool Deliver();

  const int vocab_size_;
  const size_t words_;
  std::vector<TokenId> unsent_;
  bool started_ = false;

  // The worker's while it is busy, but for the masks that it has delivered.
  std::unique_ptr<TokenConstraint> constraint_;
  std::vector<TokenId> outputs_;
  std::vector<TokenId> drafts_;
  bool looks_ahead_ = false;
  std::vector<uint32_t> masks_;
  std::vector<std::vector<TokenId>> forced_;  // from each mask on

  mutable std::mutex mutex_;
  std::condition_variable finished_;
  Progress progress_;
  bool busy_ = false;
  bool abandoned_ = false;
};

// Shares its threads out by tenant, and starts them for the first job.
class MaskWorkers {
 public:
  explicit MaskWorkers(Doorbell& engine) : engine_(engine) {}

  void Post(std::string_view tenant, std::shared_ptr<TokenMasks> job);

 private:
  Doorbell& engine_;
  std::optional<TaskPool> pool_;
};

}  // namespace ropewalk::engine
