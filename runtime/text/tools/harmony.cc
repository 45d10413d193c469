#include "runtime/text/tools/harmony.h"

#include <algorithm>

#include "runtime/text/tools/tool_list.h"

namespace ropewalk {
namespace {

using grammar::Expr;

constexpr std::string_view kToFunction = " to=functions.";

}  // namespace

HarmonyHeader ReadHarmonyHeader(std::string_view header) {
  constexpr size_t kAbsent = std::string_view::npos;
  if (const size_t at = header.find(kToFunction); at != kAbsent) {
    const std::string_view rest = header.substr(at + kToFunction.size());
    return {.function = {rest.begin(), std::ranges::find_if_not(rest, IsToolNameCharacter)}};
  }
  // The smaller model sometimes names a stray channel before the one that it means.
  const size_t at = header.rfind(kHarmonyChannel);
  const std::string_view channel = at == kAbsent ? "" : header.substr(at + kHarmonyChannel.size());
  const bool has_recipient = header.find(" to=") != kAbsent;
  return {channel.starts_with("final") || !(channel.starts_with("analysis") || has_recipient)};
}

HarmonyHeaders::HarmonyHeaders(grammar::GrammarBuilder& builder, bool may_think)
    : b_(builder),
      call_channel_(
          b_.Choice({Channel("commentary"), may_think ? Channel("analysis") : grammar::kNever})),
      type_(b_.Choice(
          {grammar::kEmpty, b_.Text(" json"),
           b_.Sequence({b_.Optional(b_.Text(" ")), b_.Text(kHarmonyConstrain), b_.Text("json")})})),
      message_(b_.Text(kHarmonyMessage)) {}

Expr HarmonyHeaders::Next() {
  return b_.Text(fmt::format("{}{}assistant", kHarmonyEnd, kHarmonyStart));
}

Expr HarmonyHeaders::Channel(std::string_view name) {
  return b_.Text(fmt::format("{}{}", kHarmonyChannel, name));
}

Expr HarmonyHeaders::Plain(std::string_view channel, Expr type) {
  return b_.Sequence({Channel(channel), type, message_});
}

// The template puts the recipient before the channel, and the models mostly after it.
Expr HarmonyHeaders::Call(std::string_view function) {
  const Expr to = b_.Text(fmt::format("{}{}", kToFunction, function));
  const Expr either =
      b_.Choice({b_.Sequence({to, call_channel_}), b_.Sequence({call_channel_, to})});
  return b_.Sequence({either, type_, message_});
}

}  // namespace ropewalk
