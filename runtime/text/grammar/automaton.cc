#include "runtime/text/grammar/automaton.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <utility>

#include "runtime/text/grammar/spelling.h"

namespace ropewalk::grammar {
namespace {

// One call comes near these only if a text can be read in very many ways.
constexpr size_t kMaxWork = 4'000'000;
constexpr size_t kMaxBytes = size_t{32} << 20;
// Past these, looking ahead costs more than it saves.
constexpr size_t kMaxLookaheadStates = 16;
constexpr size_t kMaxComparedPairs = 96;
constexpr size_t kMaxComparedFrames = 64;

void SortUnique(std::vector<Automaton::State>& states) {
  std::sort(states.begin(), states.end());
  states.erase(std::unique(states.begin(), states.end()), states.end());
}

}  // namespace

Automaton::Automaton(const Grammar& grammar, const TokenIndex& tokens)
    : grammar_(grammar), tokens_(tokens) {
  Intern({});
  InternProgress({});
  table_[kDead].fill(kDead);
}

void Automaton::Spend(size_t work) {
  work_ += work;
  if (work_ > kMaxWork || bytes() > kMaxBytes) throw TooComplex();
}

Automaton::FrameId Automaton::Push(Expr expr, uint32_t repeats, FrameId below) {
  const auto [entry, added] = frame_ids_.try_emplace({expr, repeats, below}, frames_.size());
  if (added) frames_.push_back({expr, repeats, below});
  return entry->second;
}

Automaton::State Automaton::Intern(Frames frames) {
  std::sort(frames.begin(), frames.end());
  if (const auto known = state_ids_.find(frames); known != state_ids_.end()) return known->second;
  static_assert(kMaxBytes / sizeof(table_[0]) <= kUnknown + 1);
  Spend(0);
  bytes_ += sizeof(table_[0]) + 2 * sizeof(StateInfo) + frames.size() * sizeof(FrameId);
  const auto entry = state_ids_.emplace(std::move(frames), states_.size()).first;
  states_.push_back({&entry->first});
  table_.emplace_back().fill(kUnknown);
  return entry->second;
}

uint32_t Automaton::InternProgress(const Progress& progress) {
  const auto [entry, added] = progress_ids_.try_emplace(progress, progress_.size());
  if (added) {
    progress_.push_back(progress);
    bytes_ += 2 * (sizeof(Progress) + progress.written.size() / 8);
  }
  return entry->second;
}

void Automaton::ExpandUnordered(const Frame& frame, Frames& pending) {
  const Unordered& items = grammar_.unordered[grammar_.nodes[frame.expr].first];
  Progress now = progress_[frame.repeats];
  now.written.resize(items.members.size());
  Spend(items.members.size() / 4);
  const auto members = static_cast<uint32_t>(std::ranges::count(now.written, true));
  const auto owed = static_cast<uint32_t>(
      std::count(now.written.begin(), now.written.begin() + items.required, false));
  const bool has_room = members + now.extras + owed < items.count.most;
  // Further extras must leave room for the members that the least still asks for.
  const uint32_t counted = members + std::min(now.extras, 1U);
  const uint32_t lacking = items.count.least - std::min(items.count.least, counted);
  const bool takes_extra = has_room && grammar_.nodes[items.extra].viable &&
                           (now.extras == 0 || members + now.extras + lacking < items.count.most);
  const auto takes = [&](size_t i) {
    return !now.written[i] && grammar_.nodes[items.members[i]].viable &&
           (has_room || i < items.required);
  };
  const auto then = [&](Expr expr) {
    Spend(1 + items.members.size() / 64);
    pending.push_back(Push(expr, 0, Push(frame.expr, InternProgress(now), frame.below)));
  };
  now.after_item = !now.after_item;
  if (!now.after_item) {
    if (owed == 0 && lacking == 0) pending.push_back(frame.below);
    bool goes_on = takes_extra;
    for (size_t i = 0; i < items.members.size() && !goes_on; ++i) goes_on = takes(i);
    if (goes_on) then(items.separator);
    return;
  }
  for (size_t i = 0; i < items.members.size(); ++i) {
    if (!takes(i)) continue;
    now.written[i] = true;
    then(items.members[i]);
    now.written[i] = false;
  }
  now.extras = items.count.most == kUnbounded ? 1 : now.extras + 1;
  if (takes_extra) then(items.extra);
}

// Opens the frames up until each has a byte on top.
Automaton::State Automaton::Expand(Frames pending) {
  ++round_;
  Frames readers;
  while (!pending.empty()) {
    Spend(1);
    const FrameId id = pending.back();
    pending.pop_back();
    if (std::exchange(frames_[id].visited, round_) == round_) continue;
    const Frame frame = frames_[id];
    const Node& node = grammar_.nodes[frame.expr];
    const auto enter = [&](Expr expr, FrameId below) {
      if (grammar_.nodes[expr].viable) pending.push_back(Push(expr, 0, below));
    };
    // Without an upper bound, counts past the lower one are all alike.
    const bool counts = node.count.most != kUnbounded || frame.repeats < node.count.least;
    const uint32_t repeats = frame.repeats + (counts ? 1 : 0);
    if (id == kBottom || node.kind == Node::Kind::kByte) {
      readers.push_back(id);
    } else if (node.kind == Node::Kind::kEmpty) {
      pending.push_back(frame.below);
    } else if (node.kind == Node::Kind::kSequence) {
      enter(node.first, Push(node.second, 0, frame.below));
    } else if (node.kind == Node::Kind::kChoice) {
      for (const Expr option : grammar_.OptionsOf(node)) enter(option, frame.below);
    } else if (node.kind == Node::Kind::kUnordered) {
      ExpandUnordered(frame, pending);
    } else if (node.kind == Node::Kind::kCounter) {
      for (const Expr option : grammar_.OptionsOf(node)) {
        const Node& step = grammar_.nodes[option];
        if (option == kEmpty) {
          if (frame.repeats >= node.count.least) pending.push_back(frame.below);
        } else if (step.viable && frame.repeats < node.count.most) {
          enter(step.first, Push(step.second, repeats, frame.below));
        }
      }
    } else {
      if (frame.repeats >= node.count.least) pending.push_back(frame.below);
      if (frame.repeats == node.count.most) continue;
      enter(node.first, Push(frame.expr, repeats, frame.below));
    }
  }
  return Intern(std::move(readers));
}

Automaton::State Automaton::Learn(State state, uint8_t byte) {
  Frames next;
  ByteSet alike = ~ByteSet();  // the bytes that the same frames read
  Spend(states_[state].frames->size() / 4);
  for (const FrameId id : *states_[state].frames) {
    if (id == kBottom) continue;
    const ByteSet& bytes = grammar_.byte_sets[grammar_.nodes[frames_[id].expr].first];
    if (bytes[byte]) next.push_back(frames_[id].below);
    alike &= bytes[byte] ? bytes : ~bytes;
  }
  const State target = next.empty() ? kDead : Expand(std::move(next));
  for (int other = 0; other < 256; ++other) {
    if (alike[other]) table_[state][other] = target;
  }
  return target;
}

Automaton::State Automaton::Start() { return Expand({Push(grammar_.root, 0, kBottom)}); }

Automaton::State Automaton::After(State state, std::string_view bytes) {
  for (const char byte : bytes) state = Step(state, static_cast<uint8_t>(byte));
  return state;
}

std::vector<Automaton::State> Automaton::AfterPlainCharacter(State state) {
  static const std::vector<std::vector<ByteSpan>> sequences = Utf8Sequences(UnescapedCharacters());
  std::vector<State> ends;
  for (const std::vector<ByteSpan>& sequence : sequences) {
    std::vector<State> reached = {state};
    for (const ByteSpan& range : sequence) {
      std::vector<State> next;
      for (const State from : reached) {
        for (int byte = range.first; byte <= range.last; ++byte) {
          const State to = Step(from, byte);
          if (to == kDead) return {};
          if (next.empty() || next.back() != to) next.push_back(to);
        }
      }
      SortUnique(next);
      reached = std::move(next);
    }
    ends.insert(ends.end(), reached.begin(), reached.end());
  }
  SortUnique(ends);
  return ends;
}

// A length up to which every plain text is allowed. Inside a string it is usually the most.
int Automaton::PlainLengthAllowed(State state) {
  std::vector<State> reached = {state};
  for (int length = 0; length < TokenIndex::kMaxShortLength; ++length) {
    if (reached.size() > kMaxLookaheadStates) return length;
    std::vector<State> next;
    for (const State from : reached) {
      if (!states_[from].after_plain) {
        std::vector<State> ends = AfterPlainCharacter(from);
        states_[from].after_plain = std::move(ends);
      }
      const std::vector<State>& ends = *states_[from].after_plain;
      if (ends.empty()) return length;
      next.insert(next.end(), ends.begin(), ends.end());
    }
    SortUnique(next);
    if (next == reached) break;
    reached = std::move(next);
  }
  return TokenIndex::kMaxShortLength;
}

// A length in bytes up to which two states allow the same texts. It is large for states that differ
// only in a count that is far from its bound.
int Automaton::LengthAlike(State one, State other) {
  std::vector<std::pair<State, State>> pairs = {{one, other}};
  size_t done = 0;
  for (int length = 0; length < TokenIndex::kMaxShortLength; ++length) {
    if (pairs.size() > kMaxComparedPairs) return length;
    for (const size_t end = pairs.size(); done < end; ++done) {
      const auto [left, right] = pairs[done];
      if (std::max(states_[left].frames->size(), states_[right].frames->size()) >
          kMaxComparedFrames) {
        return length;
      }
      for (int byte = 0; byte < 256; ++byte) {
        const std::pair next(Step(left, byte), Step(right, byte));
        if (next.first == next.second || next == pairs.back()) continue;
        if (next.first == kDead || next.second == kDead) return length;
        if (std::ranges::find(pairs, next) == pairs.end()) pairs.push_back(next);
      }
    }
  }
  return TokenIndex::kMaxShortLength;
}

std::string Automaton::ForcedText(State state, size_t most_bytes) {
  std::string text;
  while (text.size() < most_bytes && !Accepts(state)) {
    std::string blanks;
    std::string others;
    for (int byte = 0; byte < 256 && others.size() < 2; ++byte) {
      if (Step(state, byte) == kDead) continue;
      (absl::ascii_isspace(byte) ? blanks : others) += static_cast<char>(byte);
    }
    const std::string& choices = others.empty() ? blanks : others;
    if (choices.size() != 1) break;
    const bool spaced =
        blanks.find(' ') != std::string::npos && (text.ends_with(':') || text.ends_with(','));
    text += spaced ? ' ' : choices[0];
    state = Step(state, text.back());
  }
  return text;
}

// Short tokens are settled in bulk where that can be done, and the trie is walked for the rest.
const Mask& Automaton::AllowedTokens(State state) {
  if (states_[state].mask != nullptr) return *states_[state].mask;
  const int plain = PlainLengthAllowed(state);
  Mask mask = tokens_.PlainUpTo(plain);
  const bool compare = plain < TokenIndex::kMaxShortLength && last_masked_ != kDead;
  const int alike = compare ? LengthAlike(state, last_masked_) : 0;
  if (alike > 0) {
    const Mask& last = *states_[last_masked_].mask;
    const Mask& settled = tokens_.BytesUpTo(alike);
    for (size_t word = 0; word < mask.size(); ++word) mask[word] |= last[word] & settled[word];
  }
  std::vector<State> path(tokens_.max_token_bytes() + 1, state);
  const std::span<const TokenIndex::Node> trie = tokens_.trie();
  for (size_t i = 0; i < trie.size();) {
    const TokenIndex::Node& node = trie[i];
    const bool settled = node.characters <= plain || node.bytes <= alike;
    const State next = settled ? kDead : Step(path[node.depth], node.byte);
    if (next == kDead) {
      i = node.end;
      continue;
    }
    path[node.depth + 1] = next;
    if (node.token >= 0) SetToken(mask, node.token);
    ++i;
  }
  const auto [entry, added] = masks_.insert(std::move(mask));
  if (added) bytes_ += entry->size() * sizeof(uint32_t);
  last_masked_ = state;
  return *(states_[state].mask = &*entry);
}

Automaton::State Automaton::Import(const Automaton& other, State state) {
  absl::flat_hash_map<FrameId, FrameId> ours = {{kBottom, kBottom}};
  Frames readers;
  for (const FrameId top : *other.states_[state].frames) {
    Frames stack;
    for (FrameId id = top; !ours.contains(id); id = other.frames_[id].below) stack.push_back(id);
    for (; !stack.empty(); stack.pop_back()) {
      const Frame& frame = other.frames_[stack.back()];
      const bool unordered = grammar_.nodes[frame.expr].kind == Node::Kind::kUnordered;
      const uint32_t repeats =
          unordered ? InternProgress(other.progress_[frame.repeats]) : frame.repeats;
      const FrameId id = Push(frame.expr, repeats, ours[frame.below]);
      ours[stack.back()] = id;
    }
    readers.push_back(ours[top]);
  }
  return Intern(std::move(readers));
}

}  // namespace ropewalk::grammar
