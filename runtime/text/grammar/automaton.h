// A grammar as a deterministic automaton over bytes, built as far as it is used.
//
// A frame is an expression to match, on top of the frame that follows it, so it stands for a whole
// stack. A state is the set of frames that could read the next byte. Both are interned: a step
// that was taken before is one table look-up, and a state's token mask is computed once.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "runtime/text/grammar/grammar.h"
#include "runtime/text/grammar/token_index.h"

namespace ropewalk::grammar {

// Not thread-safe. The grammar and the index must outlive it. A call throws TooComplex if the
// automaton's work and memory, over its whole life, would pass their limits. So a call that
// succeeds would also succeed in a new automaton, which has to learn no more than this one did.
class Automaton {
 public:
  using State = uint16_t;
  static constexpr State kDead = 0;

  Automaton(const Grammar& grammar, const TokenIndex& tokens);

  State Start();
  State After(State state, std::string_view bytes);
  // The text that must come next, if white space is as most models write it.
  std::string ForcedText(State state, size_t most_bytes);
  const Mask& AllowedTokens(State state);
  // The state that means here what `state` does in another automaton of the same grammar.
  State Import(const Automaton& other, State state);

  bool Accepts(State state) const { return states_[state].frames->front() == kBottom; }
  bool CanGoOn(State state) const { return states_[state].frames->back() != kBottom; }
  size_t bytes() const { return bytes_ + frames_.size() * kBytesPerFrame; }

 private:
  using FrameId = uint32_t;
  using Frames = std::vector<FrameId>;

  static constexpr State kUnknown = UINT16_MAX;
  static constexpr FrameId kBottom = 0;  // nothing is left to match
  static constexpr size_t kBytesPerFrame = 48;

  struct Frame {
    Expr expr = kEmpty;
    uint32_t repeats = 0;  // of a kRepeat, the steps before a kCounter, or a kUnordered's progress
    FrameId below = kBottom;
    uint64_t visited = 0;
  };

  // How far a kUnordered has come. Progress 0 is its start.
  struct Progress {
    std::vector<bool> written;  // by member
    uint32_t extras = 0;
    bool after_item = false;
    bool operator==(const Progress&) const = default;
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const Progress& p) {
      return Hash::combine(std::move(hash), p.written, p.extras, p.after_item);
    }
  };
  struct StateInfo {
    const Frames* frames = nullptr;  // sorted
    const Mask* mask = nullptr;
    // Where the plain characters lead. Empty if one of them is refused.
    std::optional<std::vector<State>> after_plain;
  };

  State Step(State state, uint8_t byte) {
    const State next = table_[state][byte];
    return next != kUnknown ? next : Learn(state, byte);
  }
  State Learn(State state, uint8_t byte);
  FrameId Push(Expr expr, uint32_t repeats, FrameId below);
  State Expand(Frames pending);
  void ExpandUnordered(const Frame& frame, Frames& pending);
  State Intern(Frames frames);
  uint32_t InternProgress(const Progress& progress);
  void Spend(size_t work);

  int PlainLengthAllowed(State state);
  std::vector<State> AfterPlainCharacter(State state);
  int LengthAlike(State one, State other);

  const Grammar& grammar_;
  const TokenIndex& tokens_;
  std::vector<Frame> frames_ = {{}};
  absl::flat_hash_map<std::tuple<Expr, uint32_t, FrameId>, FrameId> frame_ids_;
  std::vector<Progress> progress_;
  absl::flat_hash_map<Progress, uint32_t> progress_ids_;
  std::map<Frames, State> state_ids_;
  std::vector<StateInfo> states_;
  std::vector<std::array<State, 256>> table_;
  std::set<Mask> masks_;  // many states have equal ones
  State last_masked_ = kDead;
  uint64_t round_ = 0;
  size_t work_ = 0;
  size_t bytes_ = 0;
};

}  // namespace ropewalk::grammar
