#include "server/rest/tool_set.h"

#include <algorithm>
#include <utility>

#include "server/access/limits.h"
#include "server/rest/json_text.h"

namespace ropewalk::server::rest {
namespace {

// How the types start of hosted tools.
constexpr std::string_view kHosted[] = {"advisor",
                                        "code_execution",
                                        "code_interpreter",
                                        "file_search",
                                        "image_generation",
                                        "mcp",
                                        "programmatic_tool_calling",
                                        "tool_search",
                                        "web_fetch",
                                        "web_search"};
constexpr size_t kMaxToolWarnings = 16;

std::string Definition(const chat::Tool& tool) {
  return Object({{"name", tool.name},
                 {"description", If(tool.description.has_value(), tool.description)},
                 {"parameters",
                  If(!tool.parameters.empty(), JsonText::Raw(tool.parameters.root().Text()))},
                 {"strict", If(tool.strict, true)}})
      .text();
}

}  // namespace

bool IsHosted(JsonView tool) {
  const std::string type = tool["type"].String();
  if (type == kSearchTool && tool["execution"].String() == "client") return false;
  return std::ranges::any_of(kHosted, [&](auto start) { return type.starts_with(start); });
}

bool ToolSet::Add(JsonView given, const std::string& name, const std::string& description,
                  JsonDocument parameters, bool in_history) {
  chat::Tool tool{name, {}, std::move(parameters), given["strict"].Bool().value_or(false)};
  if (given["description"].given() || !description.empty()) tool.description = description;
  if (const auto place = places_.find(name); place != places_.end() && in_history) {
    Entry& entry = entries_[place->second];
    entry.introduced = entry.introduced && Definition(entry.tool) == Definition(tool);
    entry.tool = std::move(tool);
    return true;
  }
  if (entries_.size() == chat::kMaxTools) {
    given.Fail(fmt::format("is past the {} tools that are allowed", chat::kMaxTools));
    return false;
  }
  places_.emplace(name, entries_.size());
  entries_.push_back(
      {std::move(tool), in_history || given["defer_loading"].Bool().value_or(false)});
  return true;
}

bool ToolSet::PassOver(JsonView tool) {
  if (!IsHosted(tool)) return false;
  const std::string type = tool["type"].String();
  searches_here_ = searches_here_ || type.starts_with(kSearchTool);
  Warn(fmt::format("the tool of type {} is passed over, as this server runs none", Excerpt(type)));
  return true;
}

void ToolSet::Warn(std::string warning) {
  if (warnings_.size() < kMaxToolWarnings) warnings_.insert(std::move(warning));
}

std::string ToolSet::Introduce(const std::string& name, JsonView cause) {
  const auto place = places_.find(name);
  if (place == places_.end()) {
    cause.Fail(fmt::format("names \"{}\", which is not one of the tools", Excerpt(name)));
    return "";
  }
  withdrawn_.erase(name);
  Entry& entry = entries_[place->second];
  // Each definition is written out once, so that a short request cannot make a long prompt.
  if (std::exchange(entry.introduced, true)) return "You can call the tool " + name + " again.";
  return "You can now call this tool: " + Definition(entry.tool);
}

void ToolSet::Finish(chat::ToolChoice choice, api::GenerationRequest& request) && {
  auto& chat = std::get<api::ChatPrompt>(request.prompt);
  std::set<std::string> offered;
  for (auto& [tool, deferred, introduced] : entries_) {
    const bool chosen = choice.mode == chat::ToolChoice::Mode::kNamed && choice.name == tool.name;
    if (deferred && !introduced && !searches_here_ && !chosen) continue;
    if (!withdrawn_.contains(tool.name)) offered.insert(tool.name);
    tool.deferred = deferred && introduced;
    chat.options.tools.push_back(std::move(tool));
  }
  if (!withdrawn_.empty()) choice.allowed = std::move(offered);
  chat.tool_choice = std::move(choice);
  request.warnings.insert(request.warnings.end(), warnings_.begin(), warnings_.end());
}

}  // namespace ropewalk::server::rest
