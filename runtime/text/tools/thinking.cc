#include "runtime/text/tools/thinking.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "runtime/text/grammar/json.h"
#include "runtime/text/utf8.h"

namespace ropewalk {
namespace {

using grammar::Json;

ptrdiff_t Rank(std::string_view effort) {
  return std::ranges::find(kEfforts, effort) - std::begin(kEfforts);
}

// Of two that are as near, the greater.
std::string_view Nearest(const std::vector<std::string_view>& taken, std::string_view effort) {
  return *std::ranges::min_element(taken.rbegin(), taken.rend(), {}, [&](std::string_view other) {
    return std::abs(Rank(other) - Rank(effort));
  });
}

}  // namespace

Status SetThinkingVariables(const ChatDialect& dialect, std::optional<bool> enabled,
                            std::string_view effort, ChatOptions& options) {
  if (!enabled && effort.empty()) return OkStatus();
  constexpr std::string_view kWhat = "the template's variables";
  const std::string_view given = options.variables_json;
  RW_ASSIGN_OR_RETURN(Json variables, grammar::ParseJson(given.empty() ? "{}" : given, kWhat));
  if (!variables.is_object()) return InvalidArgument("{} must be a JSON object", kWhat);
  if (enabled) {
    variables["enable_thinking"] = *enabled;
    variables["thinking"] = *enabled;
  }
  // Harmony has no way to say that the model should not think. Others would think at any effort.
  const bool harmony = dialect.style == CallStyle::kHarmony;
  if (enabled == false && (effort.empty() || !harmony)) {
    const bool takes_none = harmony || std::ranges::count(dialect.efforts, "none") > 0;
    effort = takes_none && !variables.contains("reasoning_effort") ? "none" : "";
  }
  if (!effort.empty() && !dialect.efforts.empty()) {
    if (Rank(effort) == std::ssize(kEfforts)) {
      return InvalidArgument("the reasoning effort is \"{}\", but must be one of {}",
                             RepairUtf8(effort.substr(0, 40)), fmt::join(kEfforts, ", "));
    }
    variables["reasoning_effort"] = std::string(Nearest(dialect.efforts, effort));
  }
  options.variables_json = variables.dump();
  return OkStatus();
}

}  // namespace ropewalk
