#include "runtime/text/tools/turn_order.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "runtime/text/grammar/json.h"

namespace ropewalk {
namespace {

using grammar::Json;

// A message, and if it has calls, the results that follow it.
struct Exchange {
  ChatMessage message;
  Json fields;  // without the calls
  std::vector<Json> calls;
  std::vector<std::vector<ChatMessage>> results;  // by call
};

// A result with an unknown id answers the first call that has none yet, or else the last.
void AddResult(ChatMessage result, const Json& id, Exchange& exchange) {
  size_t call = 0;
  while (call < exchange.calls.size() &&
         (exchange.calls[call]["id"] != id || !exchange.results[call].empty())) {
    ++call;
  }
  if (call == exchange.calls.size()) {
    call = 0;
    while (call + 1 < exchange.calls.size() && !exchange.results[call].empty()) ++call;
  }
  exchange.results[call].push_back(std::move(result));
}

// Leaves `messages` empty.
StatusOr<std::vector<Exchange>> TakeExchanges(std::vector<ChatMessage>& messages) {
  std::vector<Exchange> exchanges;
  for (ChatMessage& message : std::exchange(messages, {})) {
    const std::string_view text = message.fields_json;
    RW_ASSIGN_OR_RETURN(Json fields, grammar::ParseJson(text.empty() ? "{}" : text, "a message"));
    if (message.role == "tool" && !exchanges.empty() && !exchanges.back().calls.empty()) {
      AddResult(std::move(message), fields["tool_call_id"], exchanges.back());
      continue;
    }
    Exchange& exchange = exchanges.emplace_back();
    exchange.message = std::move(message);
    if (fields.contains("tool_calls")) fields["tool_calls"].swap(exchange.calls);
    fields.erase("tool_calls");
    exchange.fields = std::move(fields);
    exchange.results.resize(exchange.calls.size());
  }
  return exchanges;
}

}  // namespace

Status SplitCalls(std::vector<ChatMessage>& messages) {
  RW_ASSIGN_OR_RETURN(std::vector<Exchange> exchanges, TakeExchanges(messages));
  for (auto& [message, fields, calls, results] : exchanges) {
    if (calls.empty()) messages.push_back(message);
    for (size_t i = 0; i < calls.size(); ++i) {
      // The text and the reasoning stay with the first.
      Json own = std::exchange(fields, Json::object());
      own["tool_calls"].push_back(std::move(calls[i]));
      messages.push_back({"assistant", std::exchange(message.content, ""), own.dump()});
      for (ChatMessage& result : results[i]) messages.push_back(std::move(result));
    }
  }
  return OkStatus();
}

Status EmbedResults(std::vector<ChatMessage>& messages) {
  RW_ASSIGN_OR_RETURN(std::vector<Exchange> exchanges, TakeExchanges(messages));
  bool after_results = false;
  for (auto& [message, fields, calls, results] : exchanges) {
    const bool goes_on = std::exchange(after_results, false) && message.role == "assistant";
    // The template writes a message's text after its results, and ends the turn there.
    if (goes_on) {
      messages.back().content = std::move(message.content);
    } else if (calls.empty()) {
      messages.push_back(std::move(message));
    } else if (!message.content.empty()) {
      messages.push_back({"assistant", std::move(message.content)});
    }
    if (calls.empty()) continue;
    for (size_t i = 0; i < calls.size(); ++i) {
      for (const ChatMessage& result : results[i]) {
        fields["tool_responses"].push_back(
            {{"name", calls[i]["function"]["name"]}, {"response", result.content}});
        after_results = true;
      }
    }
    fields["tool_calls"] = std::move(calls);
    messages.push_back({"assistant", "", fields.dump()});
  }
  return OkStatus();
}

}  // namespace ropewalk
