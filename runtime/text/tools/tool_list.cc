#include "runtime/text/tools/tool_list.h"

#include <xxhash.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "runtime/text/grammar/json.h"
#include "runtime/text/utf8.h"

namespace ropewalk {
namespace {

using grammar::Json;

StatusOr<Tool> ReadTool(const Json& entry) {
  if (!entry.contains("function") || !entry["function"].is_object()) {
    return InvalidArgument("it must be an object with a \"function\"");
  }
  const Json& function = entry["function"];
  const Json name = function.value("name", Json());
  Tool tool{.name = name.is_string() ? name.get<std::string>() : "",
            .strict = function.value("strict", Json()) == true};
  if (tool.name.empty() || tool.name.size() > kMaxToolNameLength ||
      !std::ranges::all_of(tool.name, IsToolNameCharacter)) {
    return InvalidArgument("its name must be 1 to {} letters, digits or characters of _-.:/",
                           kMaxToolNameLength);
  }
  const Json parameters = function.value("parameters", Json());
  if (!parameters.is_null() && !parameters.is_object()) {
    return InvalidArgument("its parameters must be a JSON Schema, as an object");
  }
  tool.parameters_json = parameters.empty() ? R"({"properties": {}})" : parameters.dump();
  return tool;
}

}  // namespace

StatusOr<std::vector<Tool>> ReadTools(std::string_view tools_json, const ToolChoice& choice) {
  RW_ASSIGN_OR_RETURN(const Json list,
                      grammar::ParseJson(tools_json.empty() ? "[]" : tools_json, "tools"));
  if (!list.is_array()) return InvalidArgument("tools must be a JSON array");
  if (list.size() > kMaxTools) {
    return InvalidArgument("tools has more than the {} entries allowed", kMaxTools);
  }
  std::vector<Tool> tools;
  const auto has = [&](const std::string& name) {
    return std::ranges::count(tools, name, &Tool::name) > 0;
  };
  for (const Json& entry : list) {
    StatusOr<Tool> tool = ReadTool(entry);
    if (!tool.ok()) return WithContext(tool.status(), fmt::format("tools[{}]", tools.size()));
    if (has(tool->name)) return InvalidArgument("two tools are named \"{}\"", tool->name);
    tools.push_back(*std::move(tool));
  }
  if (choice.allowed) {
    const std::set<std::string>& allowed = *choice.allowed;
    for (const std::string& name : allowed) {
      if (has(name)) continue;
      return InvalidArgument("tool_choice allows \"{}\", which is not one of the tools",
                             RepairUtf8(name.substr(0, kMaxToolNameLength)));
    }
    std::erase_if(tools, [&](const Tool& tool) { return !allowed.contains(tool.name); });
  }
  if (choice.mode == ToolChoice::Mode::kRequired && tools.empty()) {
    return InvalidArgument("tool_choice requires a call, but there are no tools");
  }
  if (choice.mode == ToolChoice::Mode::kNamed && !has(choice.name)) {
    return InvalidArgument("tool_choice names \"{}\", which is not one of the tools",
                           RepairUtf8(choice.name.substr(0, kMaxToolNameLength)));
  }
  return tools;
}

std::string CallIdFrom(std::string_view source, size_t length) {
  constexpr std::string_view kAlphabet =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  const uint64_t digest = XXH64(source.data(), source.size(), 0);
  std::string id;
  for (size_t i = 0; i < length; ++i) id += kAlphabet[XXH64("", 0, digest + i) % kAlphabet.size()];
  return id;
}

}  // namespace ropewalk
