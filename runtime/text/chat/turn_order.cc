#include "runtime/text/chat/history.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

namespace ropewalk::chat {
namespace {

// The results that follow the turn at `place`.
std::span<ChatMessage> ResultsOf(ChatTurns& turns, size_t place) {
  const auto first = turns.begin() + static_cast<ptrdiff_t>(place) + 1;
  if (turns[place].calls.empty()) return {};
  return {first, std::find_if(first, turns.end(), [](const auto& t) { return t.role != "tool"; })};
}

// For each call, its results. One with an unknown id answers the first call that has none, or else
// the last.
std::vector<std::vector<ChatMessage*>> ByCall(const std::vector<ToolCall>& calls,
                                              std::span<ChatMessage> results) {
  std::multimap<std::string_view, size_t> places;
  for (size_t i = 0; i < calls.size(); ++i) places.emplace(calls[i].id, i);
  std::vector<std::vector<ChatMessage*>> by_call(calls.size());
  std::vector<ChatMessage*> unknown;
  for (ChatMessage& result : results) {
    const std::optional<std::string>& id = result.tool_call_id;
    const auto call = id ? places.lower_bound(*id) : places.end();
    if (call == places.end() || call->first != *id) {
      unknown.push_back(&result);
      continue;
    }
    by_call[call->second].push_back(&result);
    if (const auto next = std::next(call); next != places.end() && next->first == *id) {
      places.erase(call);  // calls that share an id are answered in turn
    }
  }
  size_t call = 0;
  for (ChatMessage* result : unknown) {
    while (call + 1 < calls.size() && !by_call[call].empty()) ++call;
    by_call[call].push_back(result);
  }
  return by_call;
}

void Join(ChatMessage later, ChatMessage& turn) {
  turn.content.Append(std::move(later.content), kBetweenParagraphs);
  if (turn.reasoning.empty()) turn.reasoning = std::move(later.reasoning);
  if (turn.name.empty()) turn.name = std::move(later.name);
  if (!turn.tool_call_id) turn.tool_call_id = std::move(later.tool_call_id);
  if (turn.thinking.empty()) turn.thinking = std::move(later.thinking);
  turn.calls = std::move(later.calls);
}

void PlaceSystemMessages(const TurnRules& rules, ChatTurns& turns) {
  const auto last = std::ranges::find_if(
      turns.rbegin(), turns.rend(),
      [&](const ChatMessage& turn) { return turn.role != "system" || rules.later_system; });
  const bool asked = last == turns.rend() || last->role == "user";
  const bool first_shown = asked ? rules.first_system : rules.first_system_at_any_end;
  ChatTurns placed;
  bool in_head = true;
  bool after_quote = false;
  for (ChatMessage& turn : turns) {
    const bool is_system = turn.role == "system";
    in_head = in_head && is_system;
    if (in_head && !placed.empty() && !(rules.later_system && first_shown)) {
      Join(std::move(turn), placed.back());
      continue;
    }
    const bool quoted = is_system && !(in_head ? first_shown : rules.later_system);
    if (quoted && in_head) turn.role = "user";
    if (quoted && !in_head) QuoteAsUser(turn);
    // A new turn of the user's would make many templates drop the reasoning before it.
    const bool joins = !placed.empty() && turn.role == "user" &&
                       (placed.back().role == "user" ? quoted || after_quote
                                                     : quoted && placed.back().role == "tool");
    after_quote = quoted;
    joins ? Join(std::move(turn), placed.back()) : placed.push_back(std::move(turn));
  }
  turns = std::move(placed);
}

// Gives each call a message of its own, with its results right after it.
void SplitCalls(ChatTurns& turns) {
  ChatTurns split;
  for (size_t i = 0; i < turns.size(); ++i) {
    const std::span<ChatMessage> results = ResultsOf(turns, i);
    const auto by_call = ByCall(turns[i].calls, results);
    std::vector<ToolCall> calls = std::exchange(turns[i].calls, {});
    split.push_back(std::move(turns[i]));  // the text and the reasoning stay with the first
    for (size_t call = 0; call < calls.size(); ++call) {
      if (call > 0) split.push_back({"assistant"});
      split.back().calls.push_back(std::move(calls[call]));
      for (ChatMessage* result : by_call[call]) split.push_back(std::move(*result));
    }
    i += results.size();
  }
  turns = std::move(split);
}

// Joins or parts the turns that may not follow each other.
class Alternator {
 public:
  explicit Alternator(const TurnRules& rules) : rules_(rules) {}

  void Add(ChatMessage turn) {
    if (turn.role == "assistant") OpenWithUser();
    if (JoinsLast(turn)) {
      ChatMessage last = std::move(turns_.back());
      turns_.pop_back();
      Join(std::move(turn), last);
      turn = std::move(last);
    }
    if (!turn.calls.empty() && !turn.content.empty() && !rules_.text_with_calls) {
      Push({"assistant", std::exchange(turn.content, "")});
    }
    Push(std::move(turn));
  }

  ChatTurns Finish() && {
    OpenWithUser();
    for (ChatMessage& turn : turns_) {
      if (!rules_.empty_turns && turn.content.empty() && turn.calls.empty()) turn.content = " ";
    }
    return std::move(turns_);
  }

 private:
  void OpenWithUser() {
    if (!has_user_ && !rules_.any_opening) Push({"user"});
  }

  bool JoinsLast(const ChatMessage& turn) const {
    return !rules_.repeated_roles && !turns_.empty() && turns_.back().role == turn.role &&
           turns_.back().calls.empty() && (turn.role == "user" || turn.role == "assistant");
  }

  void Push(ChatMessage turn) {
    if (!turns_.empty()) {
      const ChatMessage& last = turns_.back();
      const bool unanswered = !last.calls.empty() && turn.role != "tool";
      if (unanswered && !rules_.unanswered_calls) Answer(std::vector(last.calls));
    }
    if (!turns_.empty()) {
      const ChatMessage& last = turns_.back();
      const bool in_exchange = last.role == "tool" || !last.calls.empty();
      if (turn.role == "user" && in_exchange && !rules_.user_after_results) {
        turns_.push_back({"assistant"});
      } else if (turn.role == "assistant" && last.role == turn.role && !in_exchange &&
                 !rules_.repeated_roles) {
        turns_.push_back({"user"});
      }
    }
    has_user_ = has_user_ || turn.role == "user";
    turns_.push_back(std::move(turn));
  }

  void Answer(const std::vector<ToolCall>& calls) {
    for (const ToolCall& call : calls) turns_.push_back({.role = "tool", .tool_call_id = call.id});
  }

  const TurnRules& rules_;
  ChatTurns turns_;
  bool has_user_ = false;
};

}  // namespace

void QuoteAsUser(ChatMessage& turn) {
  Content quoted = fmt::format("<{}>\n", turn.role);
  quoted.Append(std::move(turn.content)).Append(fmt::format("\n</{}>", turn.role));
  turn = {"user", std::move(quoted)};
}

void MatchResults(ChatTurns& turns) {
  for (size_t i = 0; i < turns.size(); ++i) {
    if (turns[i].role == "tool") QuoteAsUser(turns[i]);
    const std::span<ChatMessage> results = ResultsOf(turns, i);
    const auto by_call = ByCall(turns[i].calls, results);
    for (size_t call = 0; call < by_call.size(); ++call) {
      for (ChatMessage* result : by_call[call]) {
        result->tool_call_id = turns[i].calls[call].id;
      }
    }
    i += results.size();
  }
}

void ArrangeTurns(const TurnRules& rules, ChatTurns& turns) {
  PlaceSystemMessages(rules, turns);
  if (!rules.several_calls) SplitCalls(turns);
  Alternator alternator(rules);
  for (ChatMessage& turn : turns) alternator.Add(std::move(turn));
  turns = std::move(alternator).Finish();
}

void EmbedResults(ChatTurns& turns) {
  ChatTurns embedded;
  bool after_results = false;
  for (size_t i = 0; i < turns.size(); ++i) {
    ChatMessage& turn = turns[i];
    // The template writes a message's text after its results, and ends the turn there.
    if (std::exchange(after_results, false) && turn.role == "assistant") {
      embedded.back().content = std::exchange(turn.content, "");
      if (turn.calls.empty()) continue;
    } else if (!turn.calls.empty() && !turn.content.empty()) {
      embedded.push_back({"assistant", std::exchange(turn.content, "")});
    }
    const std::span<ChatMessage> results = ResultsOf(turns, i);
    const auto by_call = ByCall(turn.calls, results);
    for (size_t call = 0; call < by_call.size(); ++call) {
      for (const ChatMessage* result : by_call[call]) {
        turn.responses.push_back({turn.calls[call].name, result->content});
      }
    }
    embedded.push_back(std::move(turn));
    after_results = !results.empty();
    i += results.size();
  }
  turns = std::move(embedded);
}

}  // namespace ropewalk::chat
