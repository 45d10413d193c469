#include "runtime/text/chat/chat.h"

#include <xxhash.h>

#include <algorithm>

#include "base/utf8.h"

namespace ropewalk::chat {
namespace {

StatusOr<CallableTool> Callable(const Tool& tool) {
  if (tool.name.empty() || tool.name.size() > kMaxToolNameLength ||
      !std::ranges::all_of(tool.name, IsToolNameCharacter)) {
    return InvalidArgument("its name must be 1 to {} letters, digits or characters of _-.:/",
                           kMaxToolNameLength);
  }
  const JsonView parameters = tool.parameters.root();
  if (parameters.given() && !parameters.is_object()) {
    return InvalidArgument("its parameters must be a JSON Schema, as an object");
  }
  const bool has_none = parameters.Members().empty();
  return CallableTool{tool.name, has_none ? R"({"properties": {}})" : parameters.Text(),
                      tool.strict};
}

}  // namespace

Content::Content(std::string text) {
  if (!text.empty()) parts_.emplace_back(TextPart{std::move(text)});
}

Content& Content::Append(Content more, const char* separator) {
  if (*separator != '\0' && !empty() && !more.empty()) Append(separator);
  for (ContentPart& part : more.parts_) {
    auto* last = empty() ? nullptr : std::get_if<TextPart>(&parts_.back());
    if (const auto* next = std::get_if<TextPart>(&part); last != nullptr && next != nullptr) {
      last->text += next->text;
    } else {
      parts_.push_back(std::move(part));
    }
  }
  return *this;
}

std::string Content::Text() const {
  std::string text;
  for (const ContentPart& part : parts_) {
    std::visit([&text](const TextPart& words) { text += words.text; }, part);
  }
  return text;
}

JsonDocument ToolCall::ParsedArguments() const {
  StatusOr<JsonDocument> parsed = ReadEmbeddedJson(arguments.empty() ? "{}" : arguments, "it");
  if (parsed.ok() && parsed->root().is_object()) return *std::move(parsed);
  std::string invalid = R"({"invalid_arguments":)";
  AppendQuoted(arguments, invalid);
  return JsonDocument(invalid + "}");
}

StatusOr<std::vector<CallableTool>> CallableTools(std::span<const Tool> offered,
                                                  const ToolChoice& choice) {
  if (offered.size() > kMaxTools) {
    return InvalidArgument("tools has more than the {} entries allowed", kMaxTools);
  }
  std::vector<CallableTool> tools;
  const auto has = [&](const std::string& name) {
    return std::ranges::count(tools, name, &CallableTool::name) > 0;
  };
  for (const Tool& entry : offered) {
    RW_RETURN_IF_ERROR(entry.parameters.CheckKeys("tools"));
    StatusOr<CallableTool> tool = Callable(entry);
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
    std::erase_if(tools, [&](const CallableTool& tool) { return !allowed.contains(tool.name); });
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

}  // namespace ropewalk::chat
