#include "runtime/text/tools/turn_order.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

namespace ropewalk {
namespace {

using grammar::Json;

// The results that follow the turn at `place`.
std::span<ChatTurn> ResultsOf(ChatTurns& turns, size_t place) {
  const auto first = turns.begin() + static_cast<ptrdiff_t>(place) + 1;
  if (turns[place].calls.empty()) return {};
  return {first, std::find_if(first, turns.end(), [](const auto& t) { return t.role != "tool"; })};
}

// For each call, its results. One with an unknown id answers the first call that has none, or else
// the last.
std::vector<std::vector<ChatTurn*>> ByCall(const std::vector<Json>& calls,
                                           std::span<ChatTurn> results) {
  std::multimap<Json, size_t> places;
  for (size_t i = 0; i < calls.size(); ++i) places.emplace(calls[i]["id"], i);
  std::vector<std::vector<ChatTurn*>> by_call(calls.size());
  std::vector<ChatTurn*> unknown;
  for (ChatTurn& result : results) {
    const Json id = result.fields.value("tool_call_id", Json());
    const auto call = places.lower_bound(id);
    if (call == places.end() || call->first != id) {
      unknown.push_back(&result);
      continue;
    }
    by_call[call->second].push_back(&result);
    if (const auto next = std::next(call); next != places.end() && next->first == id) {
      places.erase(call);  // calls that share an id are answered in turn
    }
  }
  size_t call = 0;
  for (ChatTurn* result : unknown) {
    while (call + 1 < calls.size() && !by_call[call].empty()) ++call;
    by_call[call].push_back(result);
  }
  return by_call;
}

void Join(ChatTurn later, ChatTurn& turn) {
  AppendParagraph(later.content, turn.content);
  for (auto& [key, value] : later.fields.get_ref<Json::object_t&>()) {
    if (!turn.fields.contains(key)) turn.fields[key] = std::move(value);
  }
  turn.calls = std::move(later.calls);
}

void PlaceSystemMessages(const TurnRules& rules, ChatTurns& turns) {
  const auto last = std::ranges::find_if(turns.rbegin(), turns.rend(), [&](const ChatTurn& turn) {
    return turn.role != "system" || rules.later_system;
  });
  const bool asked = last == turns.rend() || last->role == "user";
  const bool first_shown = asked ? rules.first_system : rules.first_system_at_any_end;
  ChatTurns placed;
  bool in_head = true;
  bool after_quote = false;
  for (ChatTurn& turn : turns) {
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
    const std::span<ChatTurn> results = ResultsOf(turns, i);
    const auto by_call = ByCall(turns[i].calls, results);
    std::vector<Json> calls = std::exchange(turns[i].calls, {});
    split.push_back(std::move(turns[i]));  // the text and the reasoning stay with the first
    for (size_t call = 0; call < calls.size(); ++call) {
      if (call > 0) split.push_back({"assistant"});
      split.back().calls.push_back(std::move(calls[call]));
      for (ChatTurn* result : by_call[call]) split.push_back(std::move(*result));
    }
    i += results.size();
  }
  turns = std::move(split);
}

// Joins or parts the turns that may not follow each other.
class Alternator {
 public:
  explicit Alternator(const TurnRules& rules) : rules_(rules) {}

  void Add(ChatTurn turn) {
    if (turn.role == "assistant") OpenWithUser();
    if (JoinsLast(turn)) {
      ChatTurn last = std::move(turns_.back());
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
    for (ChatTurn& turn : turns_) {
      if (!rules_.empty_turns && turn.content.empty() && turn.calls.empty()) turn.content = " ";
    }
    return std::move(turns_);
  }

 private:
  void OpenWithUser() {
    if (!has_user_ && !rules_.any_opening) Push({"user"});
  }

  bool JoinsLast(const ChatTurn& turn) const {
    return !rules_.repeated_roles && !turns_.empty() && turns_.back().role == turn.role &&
           turns_.back().calls.empty() && (turn.role == "user" || turn.role == "assistant");
  }

  void Push(ChatTurn turn) {
    if (!turns_.empty()) {
      const ChatTurn& last = turns_.back();
      const bool unanswered = !last.calls.empty() && turn.role != "tool";
      if (unanswered && !rules_.unanswered_calls) Answer(std::vector(last.calls));
    }
    if (!turns_.empty()) {
      const ChatTurn& last = turns_.back();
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

  void Answer(const std::vector<Json>& calls) {
    for (const Json& call : calls) turns_.push_back({"tool", "", {{"tool_call_id", call["id"]}}});
  }

  const TurnRules& rules_;
  ChatTurns turns_;
  bool has_user_ = false;
};

}  // namespace

void AppendParagraph(const std::string& paragraph, std::string& text) {
  if (!text.empty() && !paragraph.empty()) text += "\n\n";
  text += paragraph;
}

void QuoteAsUser(ChatTurn& turn) {
  turn = {"user", fmt::format("<{0}>\n{1}\n</{0}>", turn.role, turn.content)};
}

void MatchResults(ChatTurns& turns) {
  for (size_t i = 0; i < turns.size(); ++i) {
    if (turns[i].role == "tool") QuoteAsUser(turns[i]);
    const std::span<ChatTurn> results = ResultsOf(turns, i);
    const auto by_call = ByCall(turns[i].calls, results);
    for (size_t call = 0; call < by_call.size(); ++call) {
      for (ChatTurn* result : by_call[call]) {
        result->fields["tool_call_id"] = turns[i].calls[call]["id"];
      }
    }
    i += results.size();
  }
}

void ArrangeTurns(const TurnRules& rules, ChatTurns& turns) {
  PlaceSystemMessages(rules, turns);
  if (!rules.several_calls) SplitCalls(turns);
  Alternator alternator(rules);
  for (ChatTurn& turn : turns) alternator.Add(std::move(turn));
  turns = std::move(alternator).Finish();
}

void EmbedResults(ChatTurns& turns) {
  ChatTurns embedded;
  bool after_results = false;
  for (size_t i = 0; i < turns.size(); ++i) {
    ChatTurn& turn = turns[i];
    // The template writes a message's text after its results, and ends the turn there.
    if (std::exchange(after_results, false) && turn.role == "assistant") {
      embedded.back().content = std::exchange(turn.content, "");
      if (turn.calls.empty()) continue;
    } else if (!turn.calls.empty() && !turn.content.empty()) {
      embedded.push_back({"assistant", std::exchange(turn.content, "")});
    }
    const std::span<ChatTurn> results = ResultsOf(turns, i);
    const auto by_call = ByCall(turn.calls, results);
    for (size_t call = 0; call < by_call.size(); ++call) {
      for (const ChatTurn* result : by_call[call]) {
        turn.fields["tool_responses"].push_back(
            {{"name", turn.calls[call]["function"]["name"]}, {"response", result->content}});
      }
    }
    embedded.push_back(std::move(turn));
    after_results = !results.empty();
    i += results.size();
  }
  turns = std::move(embedded);
}

}  // namespace ropewalk
