#include "server/http/tool_set.h"

#include <algorithm>
#include <utility>

#include "server/core/limits.h"
#include "server/http/request_fields.h"

namespace ropewalk::http {
namespace {

using Form = ToolOrigin::Form;
using Mode = ToolChoice::Mode;

// How the types start of the tools that OpenAI or Anthropic would run itself.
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

bool IsHosted(Json tool) {
  const std::string type = tool["type"].String();
  if (type == kSearchTool && tool["execution"].String() == "client") return false;
  return std::ranges::any_of(kHosted, [&](auto start) { return type.starts_with(start); });
}

std::string InSpace(const std::string& space, const std::string& name) {
  return space.empty() ? name : space + "." + name;
}

// Of an entry of allowed_tools, or of a tool_choice that names one tool.
std::string ChosenName(Json choice) {
  if (choice["type"].OneOf({"function", "custom", kSearchTool}) == kSearchTool) return kSearchTool;
  return FunctionName(choice["function"].Or(choice));
}

}  // namespace

std::string FunctionName(Json call) {
  return InSpace(call["namespace"].String(), call["name"].Required().String());
}

std::string ToolSet::Add(ToolOrigin origin, Json tool, const std::string& description,
                         const JsonText& parameters, bool in_history) {
  std::string name = InSpace(origin.space, origin.name);
  const JsonText function =
      Object({{"name", name},
              {"description", If(tool["description"].given() || !description.empty(), description)},
              {"parameters", parameters},
              {"strict", If(tool["strict"].Bool().value_or(false), true)}});
  const bool added = origins_.insert_or_assign(name, std::move(origin)).second;
  if (!added && in_history) {
    Entry& entry = *std::ranges::find(entries_, name, &Entry::name);
    entry.introduced = entry.introduced && entry.function.text() == function.text();
    entry.function = function;
  } else if (entries_.size() == kMaxTools) {
    tool.Fail(fmt::format("is past the {} tools that are allowed", kMaxTools));
    if (added) origins_.erase(name);
  } else {
    entries_.push_back(
        {name, function, in_history || tool["defer_loading"].Bool().value_or(false)});
  }
  return name;
}

void ToolSet::PassOver(const std::string& type) {
  searches_here_ = searches_here_ || type.starts_with(kSearchTool);
  if (warnings_.size() >= kMaxToolWarnings) return;
  warnings_.insert(
      fmt::format("the tool of type {} is passed over, as this server runs none", Excerpt(type)));
}

void ToolSet::AddChatTool(Json tool) {
  tool["type"].OneOf({"function"});
  const Json function = tool["function"].Required();
  Add({.name = function["name"].Required().String()}, function, function["description"].String(),
      JsonText::Raw(function["parameters"].ObjectText()), /*in_history=*/false);
}

std::string ToolSet::AddInSpace(Json tool, const std::string& space, std::string about,
                                bool in_history) {
  const std::string type = tool["type"].Required().OneOf({"function", "custom", kSearchTool});
  ToolOrigin origin{Form::kSearch, kSearchTool, space};
  if (type != kSearchTool) {
    origin = {type == "custom" ? Form::kCustom : Form::kFunction, tool["name"].Required().String(),
              space};
  }
  AppendPart(tool["description"].String(), about);
  if (origin.form != Form::kCustom) {
    return Add(origin, tool, about, JsonText::Raw(tool["parameters"].ObjectText()), in_history);
  }
  const Json format = tool["format"];
  const bool has_grammar = format["type"].OneOf({"text", "grammar"}) == "grammar";
  const std::string syntax =
      has_grammar ? format["syntax"].Required().OneOf({"lark", "regex"}) : "";
  const std::string definition = has_grammar ? format["definition"].Required().String() : "";
  if (syntax == "lark" && warnings_.size() < kMaxToolWarnings) {
    warnings_.insert(fmt::format("the Lark grammar of the tool \"{}\" is shown, and not enforced",
                                 Excerpt(origin.name)));
  }
  const JsonText input =
      Object({{"type", "string"},
              {"description",
               has_grammar ? fmt::format("Text under this {} grammar:\n{}", syntax, definition)
                           : "Free text"},
              {"pattern", If(syntax == "regex", "^(?:" + definition + ")$")}});
  return Add(origin, tool, about,
             Object({{"type", "object"},
                     {"properties", Object({{kCustomInput, input}})},
                     {"required", Array({kCustomInput})}}),
             in_history);
}

std::vector<std::string> ToolSet::AddResponsesTool(Json tool, bool in_history) {
  if (IsHosted(tool)) {
    PassOver(tool["type"].String());
    return {};
  }
  if (tool["type"].String() != "namespace") return {AddInSpace(tool, "", "", in_history)};
  const std::string space = tool["name"].Required().String();
  if (space.size() >= kMaxToolNameLength) {
    tool["name"].Fail(fmt::format("must be shorter than {} characters", kMaxToolNameLength));
    return {};
  }
  std::string about = tool["description"].String();  // told once, with the first tool
  std::vector<std::string> names;
  for (const Json inner : tool["tools"].Required().Items(kMaxTools)) {
    names.push_back(AddInSpace(inner, space, std::exchange(about, ""), in_history));
  }
  return names;
}

std::vector<std::string> ToolSet::AddAnthropicTool(Json tool, bool in_history) {
  if (IsHosted(tool)) {
    PassOver(tool["type"].String());
    return {};
  }
  tool["type"].OneOf({"custom"});
  std::string description = tool["description"].String();
  if (const Json examples = tool["input_examples"]; !examples.Items().empty()) {
    AppendPart("Examples of its arguments: " + examples.Text(), description);
  }
  return {Add({.name = tool["name"].Required().String()}, tool, description,
              JsonText::Raw(tool["input_schema"].Required().ObjectText()), in_history)};
}

std::string ToolSet::Introduce(const std::string& name, Json cause) {
  const auto entry = std::ranges::find(entries_, name, &Entry::name);
  if (entry == entries_.end()) {
    cause.Fail(fmt::format("names \"{}\", which is not one of the tools", Excerpt(name)));
    return "";
  }
  withdrawn_.erase(name);
  // Each definition is written out once, so that a short request cannot make a long prompt.
  if (std::exchange(entry->introduced, true)) return "You can call the tool " + name + " again.";
  return "You can now call this tool: " + entry->function.text();
}

void ToolSet::ReadOpenAiChoice(Json body) {
  choice_.parallel = body["parallel_tool_calls"].Bool().value_or(true);
  Json mode = body["tool_choice"];
  if (mode.is_object() && mode["type"].String() != "allowed_tools") {
    choice_.mode = Mode::kNamed;
    choice_.name = ChosenName(mode);
    return;
  }
  if (mode.is_object()) {
    const Json allowed = mode["allowed_tools"].Or(mode);
    mode = allowed["mode"];
    choice_.allowed.emplace();
    for (const Json tool : allowed["tools"].Required().Items(kMaxTools)) {
      if (tool["type"].String() == "namespace") {
        const std::string space = tool["name"].Required().String();
        for (const auto& [name, origin] : origins_) {
          if (origin.space == space) choice_.allowed->insert(name);
        }
      } else if (!IsHosted(tool) || origins_.contains(tool["type"].String())) {
        choice_.allowed->insert(ChosenName(tool));
      }
    }
  }
  const std::string word = mode.OneOf({"auto", "none", "required"});
  choice_.mode = word == "none" ? Mode::kNone : word == "required" ? Mode::kRequired : Mode::kAuto;
}

void ToolSet::ReadAnthropicChoice(Json given) {
  if (!given.given()) return;
  const std::string type = given["type"].Required().OneOf({"auto", "any", "tool", "none"});
  if (type == "any") choice_.mode = Mode::kRequired;
  if (type == "none") choice_.mode = Mode::kNone;
  if (type == "tool") choice_ = {Mode::kNamed, given["name"].Required().String()};
  choice_.parallel = !given["disable_parallel_tool_use"].Bool().value_or(false);
}

ToolOrigins ToolSet::Finish(GenerationRequest& request) && {
  std::vector<JsonText> tools;
  std::set<std::string> offered;
  for (const Entry& entry : entries_) {
    const bool chosen = choice_.mode == Mode::kNamed && choice_.name == entry.name;
    if (entry.deferred && !entry.introduced && !searches_here_ && !chosen) continue;
    tools.push_back(Object({{"type", "function"},
                            {"function", entry.function},
                            {kDeferredTool, If(entry.deferred && entry.introduced, true)}}));
    if (!withdrawn_.contains(entry.name)) offered.insert(entry.name);
  }
  if (!withdrawn_.empty()) choice_.allowed = std::move(offered);
  auto& chat = std::get<ChatPrompt>(request.prompt);
  if (!tools.empty()) chat.options.tools_json = JsonText(tools).text();
  chat.tool_choice = std::move(choice_);
  request.warnings.insert(request.warnings.end(), warnings_.begin(), warnings_.end());
  return std::move(origins_);
}

}  // namespace ropewalk::http
