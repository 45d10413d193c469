#include "runtime/text/chat/chat_template.h"

#include <algorithm>
#include <utility>

#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/operations.h"
#include "runtime/text/jinja/syntax.h"
#include "runtime/text/jinja/unicode.h"

namespace ropewalk::chat {
namespace {

using jinja::Dict;
using jinja::Fail;
using jinja::List;
using jinja::Text;
using jinja::Value;

// Left unmarked, because '<|' + role + '|>' is how some templates write a special token.
constexpr std::string_view kWellKnownRoles[] = {"system", "developer", "user",    "assistant",
                                                "tool",   "function",  "ipython", "observation"};

// Reserved even where the model has no such token.
constexpr std::string_view kSpecialTokenNames[] = {
    "bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"};

Text CheckedText(std::string_view bytes, std::string_view what, bool marked) {
  jinja::RequireUtf8(bytes, what);
  return Text(bytes, marked);
}

Text Marked(std::string_view text) { return Text(text, /*marked=*/true); }

void SetUnlessEmpty(Dict& dict, std::string_view key, std::string_view text) {
  if (!text.empty()) dict.Set(Marked(key), CheckedText(text, key, /*marked=*/true));
}

Dict DictOf(std::initializer_list<std::pair<std::string_view, Value>> entries) {
  Dict dict;
  for (const auto& [key, value] : entries) dict.Set(Marked(key), value);
  return dict;
}

template <typename Item, typename Convert>
List ListOf(const std::vector<Item>& items, const Convert& convert) {
  jinja::Vector<Value> values;
  for (const Item& item : items) values.emplace_back(convert(item));
  return List(std::move(values));
}

Dict ToolValue(const Tool& tool) {
  Dict function = DictOf({{"name", Marked(tool.name)}});
  if (tool.description) function.Set(Marked("description"), Marked(*tool.description));
  if (!tool.parameters.empty())
    function.Set(Marked("parameters"), jinja::FromJson(tool.parameters.root(), "tools"));
  if (tool.strict) function.Set(Marked("strict"), true);
  return DictOf({{"type", Marked("function")}, {"function", std::move(function)}});
}

Dict CallValue(const ToolCall& call) {
  const Value arguments = jinja::FromJson(call.ParsedArguments().root(), "a call");
  return DictOf({{"id", Marked(call.id)},
                 {"type", Marked("function")},
                 {"function", DictOf({{"name", Marked(call.name)}, {"arguments", arguments}})}});
}

Dict ResponseValue(const ToolResponse& response) {
  return DictOf({{"name", Marked(response.name)}, {"response", Marked(response.content.Text())}});
}

Dict MessageValue(const ChatMessage& message, size_t index) {
  const std::string name = fmt::format("messages[{}]", index);
  const bool well_known = std::ranges::count(kWellKnownRoles, message.role) > 0;
  Dict dict;
  dict.Set(Text("role"), CheckedText(message.role, name + ".role", /*marked=*/!well_known));
  dict.Set(Text("content"),
           CheckedText(message.content.Text(), name + ".content", /*marked=*/true));
  SetUnlessEmpty(dict, "name", message.name);
  SetUnlessEmpty(dict, "reasoning_content", message.reasoning);
  if (message.tool_call_id) dict.Set(Marked("tool_call_id"), Marked(*message.tool_call_id));
  SetUnlessEmpty(dict, "thinking", message.thinking.Text());
  if (!message.responses.empty())
    dict.Set(Marked("tool_responses"), ListOf(message.responses, ResponseValue));
  if (!message.calls.empty()) dict.Set(Marked("tool_calls"), ListOf(message.calls, CallValue));
  return dict;
}

void AddFurtherVariables(const ChatOptions& options, Dict& variables) {
  constexpr std::string_view kWhat = "the template's variables";
  const Value further =
      options.variables.empty() ? Dict() : jinja::FromJson(options.variables.root(), kWhat);
  if (!further.dict()) Fail("{} must be a JSON object", kWhat);
  for (const auto& [key, value] : further.dict()->entries()) {
    const std::string_view name = key.AsText().view();
    if (variables.Find(key) || std::ranges::count(kSpecialTokenNames, name) > 0) {
      Fail("the variable {} is reserved and cannot be set", jinja::Quoted(name));
    }
    variables.Set(key, value);
  }
  if (options.thinking) {
    variables.Set(Text("enable_thinking"), *options.thinking);
    variables.Set(Text("thinking"), *options.thinking);
  }
  SetUnlessEmpty(variables, "reasoning_effort", options.effort);
  // transformers always passes this one.
  if (!variables.Find(Text("documents"))) variables.Set(Text("documents"), {});
}

Status ToStatus(const jinja::Error& error) {
  if (error.kind == jinja::Error::kRaised) {
    return InvalidArgument("the chat template refuses this request: {}", error.what());
  }
  const std::string where =
      error.line > 0 ? fmt::format("chat template, line {}", error.line) : "chat template";
  if (error.kind == jinja::Error::kUnsupported) return Unimplemented("{}: {}", where, error.what());
  if (error.kind == jinja::Error::kOverLimit) {
    return ResourceExhausted("{}: {}", where, error.what());
  }
  return InvalidArgument("{}: {}", where, error.what());
}

}  // namespace

ChatTemplate::ChatTemplate(std::string_view source, SpecialTokens special_tokens)
    : program_(std::make_shared<jinja::Program>(jinja::Parse(source))),
      source_(std::make_shared<std::string>(source)),
      special_tokens_(std::move(special_tokens)) {}

StatusOr<ChatTemplate> ChatTemplate::Parse(std::string_view source, SpecialTokens special_tokens) {
  try {
    return ChatTemplate(source, std::move(special_tokens));
  } catch (const jinja::Error& error) {
    return ToStatus(error);
  }
}

StatusOr<text::MarkedText> ChatTemplate::Render(const std::vector<ChatMessage>& messages,
                                                const ChatOptions& options) const {
  const auto bind = [&](Dict& variables) {
    size_t index = 0;
    variables.Set(Text("messages"),
                  ListOf(messages, [&](const auto& one) { return MessageValue(one, index++); }));
    const bool listed = !options.tools.empty() || options.lists_no_tools;
    variables.Set(Text("tools"), listed ? ListOf(options.tools, ToolValue) : Value());
  };
  return RenderValues(bind, options);
}

StatusOr<text::MarkedText> ChatTemplate::RenderValues(const std::function<void(Dict&)>& bind,
                                                      const ChatOptions& options) const {
  try {
    const jinja::Budget budget(options.limits);
    Dict variables = jinja::GlobalFunctions(options.now.value_or(std::chrono::system_clock::now()));
    for (const auto& [name, text] : special_tokens_) {
      variables.Set(Text(name), CheckedText(text, name, /*marked=*/false));
    }
    bind(variables);
    variables.Set(Text("add_generation_prompt"), options.add_generation_prompt);
    AddFurtherVariables(options, variables);
    return jinja::Render(*program_, variables).ToMarkedText();
  } catch (const jinja::Error& error) {
    return ToStatus(error);
  }
}

}  // namespace ropewalk::chat
