// One request inside the engine: which of the model's outputs it needs, what they mean, and when it
// is over.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/ops/sampling.h"
#include "runtime/engine/batch.h"
#include "runtime/engine/mailbox.h"
#include "runtime/engine/pooling.h"
#include "runtime/engine/sampler.h"
#include "runtime/engine/token_masks.h"

namespace ropewalk::engine {

// Used by the engine's thread alone, once it is made.
class Generation : public Sequence {
 public:
  // The request must be valid. Fails if its constraint does not allow its resumed tokens.
  static StatusOr<std::unique_ptr<Generation>> Make(EngineRequest request, const EngineInfo& engine,
                                                    EngineObserver& observer,
                                                    std::shared_ptr<Mailbox> mailbox,
                                                    std::function<void()> on_output);

  // Before a step: takes note of the reader's state, the constraint's and the deadline.
  void Poll(Clock::time_point now);
  void NoteScheduled(Clock::time_point now);

  // How many more drafts could become output, and be followed by more.
  int RoomForDrafts() const;
  // Returns false, and adds nothing, if the output would end with the token.
  bool AddDraft(TokenId token);
  // What its constraint leaves as the only text to follow.
  std::span<const TokenId> forced() const { return forced_; }
  // Whether it has claimed tokens, which are then its only drafts.
  bool replays() const { return claimed_.has_value(); }
  void DraftClaims(int most);

  // Before the forward pass of a step that reaches the last token, and then before its sampling.
  // Returns whether masks are on their way.
  bool StartMasks(MaskWorkers& workers);
  void CollectMasks(Clock::time_point deadline);

  // Whether the model's output for token `index`, which may be a draft, is wanted.
  bool WantsOutput(int index) const {
    return index >= first_output && (pooler_ ? index < pooler_->end() : Samples(index));
  }
  // If so it takes hidden states, and otherwise samples from logits.
  bool pools() const { return pooler_.has_value(); }
  void AcceptState(std::span<const float> state);
  // Valid until Accept. Each draft before `index` counts as output.
  SampleTask TaskAt(int index);
  // Between steps: the task of the token after some guesses, but for its mask.
  SampleTask TaskForGuess(std::span<const TokenId> guesses) { return sampler_.Task(guesses); }
  // Whether the next step can be planned before the results of a chunk that ends at `end`.
  bool CanRunAhead(int end) const;
  // Until BeginResults, the sequence is longer by the token of the step's task of this number.
  void ExpectToken(int task);
  // Without that one.
  std::span<const TokenId> known_tokens() const {
    return std::span(tokens).first(size() - (expects_token_ ? 1 : 0));
  }
  // Comes before a step's calls of Accept and AcceptState.
  void BeginResults();
  // In order of index. Ignores a result that follows a wrong draft, or lacked its mask.
  void Accept(int index, const SampleResult& result, Clock::time_point now);

  void Fail(Status error);
  bool ended() const { return ended_; }
  // Whether the model gave it values that are not finite.
  bool poisoned() const { return poisoned_; }
  // Hands what is new to the reader.
  void Publish();

  Clock::time_point deadline() const { return deadline_; }

  bool holds_place = false;  // in the queue

 private:
  Generation(EngineRequest& request, const EngineInfo& engine, EngineObserver& observer,
             std::shared_ptr<Mailbox> mailbox, std::function<void()> on_output);

  bool Samples(int index) const;
  bool IsStop(TokenId token) const;
  void FailNotFinite(int index);
  void NoteOutput(TokenId token);
  void NotePromptDone();
  // Brings first_output up to date, and ends the request if it wants nothing more.
  void Update();

  EngineObserver& observer_;
  std::shared_ptr<Mailbox> mailbox_;
  std::function<void()> on_output_;
  Sampler sampler_;
  std::optional<Pooler> pooler_;
  std::shared_ptr<TokenMasks> masks_;  // null without a constraint
  int masks_ready_ = 0;
  std::vector<TokenId> forced_;
  std::vector<TokenId> stop_tokens_;  // sorted
  int max_size_ = 0;
  std::optional<std::vector<TokenId>> claimed_;
  int first_claimed_ = 0;  // its index
  // The first prompt token that is still to be scored. Recomputed tokens are not scored again.
  int next_scored_ = 0;
  // In this step: the tokens that have been sampled, and whether a later result can be right.
  int sampled_ = 0;
  bool on_track_ = true;
  bool expects_token_ = false;
  int reported_dropped_ = 0;
  bool logprobs_;
  int top_logprobs_;
  Clock::time_point deadline_;
  Clock::time_point submitted_ = Clock::now();
  std::optional<Clock::time_point> last_token_time_;
  bool scheduled_ = false;
  bool prompt_done_ = false;
  // Why no more tokens are wanted. The prompt may still need scoring or pooling.
  std::optional<FinishReason> finish_;
  bool ended_ = false;
  bool poisoned_ = false;
  EngineOutput news_;
};

// The open ones, in order of arrival.
using Generations = std::map<SequenceId, std::unique_ptr<Generation>>;

}  // namespace ropewalk::engine
