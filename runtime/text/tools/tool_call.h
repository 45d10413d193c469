#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace ropewalk {

inline constexpr size_t kMaxTools = 512;
inline constexpr size_t kMaxToolNameLength = 128;
inline constexpr size_t kMaxCallsInMessage = 1024;

// A key of an entry in a list of tools. Such a tool is shown by the message that introduces it.
inline constexpr char kDeferredTool[] = "deferred";

struct ToolChoice {
  enum class Mode { kAuto, kNone, kRequired, kNamed };
  Mode mode = Mode::kAuto;
  std::string name;                              // for kNamed
  bool parallel = true;                          // whether one answer may hold several calls
  std::optional<std::set<std::string>> allowed;  // the others are shown, and cannot be called
};

// A call's first delta has its id and its whole name, and later ones have neither. The `arguments`
// of its deltas add up to a JSON object, unless the output is cut short.
struct ToolCallDelta {
  int index = 0;
  std::string id;
  std::string name;
  std::string arguments;
  bool operator==(const ToolCallDelta&) const = default;
};

// Extends the last of `calls`, or starts the next.
inline void Append(const ToolCallDelta& delta, std::vector<ToolCallDelta>& calls) {
  if (calls.empty() || calls.back().index != delta.index) return calls.push_back(delta);
  calls.back().arguments += delta.arguments;
}

}  // namespace ropewalk
