#include "runtime/text/chat_template.h"

#include <algorithm>
#include <utility>

#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/json.h"
#include "runtime/text/jinja/parser.h"
#include "runtime/text/jinja/renderer.h"
#include "runtime/text/jinja/repr.h"
#include "runtime/text/jinja/unicode.h"

namespace ropewalk {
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

Value ReadObject(std::string_view json, std::string_view what) {
  if (json.empty()) return Dict();
  Value object = jinja::ReadJson(json, what);
  if (!object.dict()) Fail("{} must be a JSON object", what);
  return object;
}

Value ReadTools(std::string_view json) {
  if (json.empty()) return {};
  Value tools = jinja::ReadJson(json, "tools");
  if (!tools.list()) Fail("tools must be a JSON array");
  return tools;
}

Value ReadMessages(const std::vector<ChatMessage>& messages) {
  const Text role_key("role");
  const Text content_key("content");
  jinja::Vector<Value> list;
  for (const ChatMessage& message : messages) {
    const std::string name = fmt::format("messages[{}]", list.size());
    const bool well_known = std::ranges::count(kWellKnownRoles, message.role) > 0;
    Dict dict;
    dict.Set(role_key, CheckedText(message.role, name + ".role", /*marked=*/!well_known));
    dict.Set(content_key, CheckedText(message.content, name + ".content", /*marked=*/true));
    if (!message.fields_json.empty()) {
      const Value fields = ReadObject(message.fields_json, name);
      if (fields.dict()->Find(role_key)) Fail("{} has a second role among its fields", name);
      for (const auto& [key, value] : fields.dict()->entries()) dict.Set(key, value);
    }
    list.emplace_back(std::move(dict));
  }
  return List(std::move(list));
}

Dict MakeVariables(const ChatTemplate::SpecialTokens& special_tokens,
                   const std::vector<ChatMessage>& messages, const ChatOptions& options) {
  Dict variables = jinja::GlobalFunctions(options.now.value_or(std::chrono::system_clock::now()));
  for (const auto& [name, text] : special_tokens) {
    variables.Set(Text(name), CheckedText(text, name, /*marked=*/false));
  }
  variables.Set(Text("messages"), ReadMessages(messages));
  variables.Set(Text("tools"), ReadTools(options.tools_json));
  variables.Set(Text("add_generation_prompt"), options.add_generation_prompt);

  const Value further = ReadObject(options.variables_json, "the template's variables");
  for (const auto& [key, value] : further.dict()->entries()) {
    const std::string_view name = key.AsText().view();
    if (variables.Find(key) || std::ranges::count(kSpecialTokenNames, name) > 0) {
      Fail("the variable {} is reserved and cannot be set", jinja::Quoted(name));
    }
    variables.Set(key, value);
  }
  // transformers always passes this one.
  if (!variables.Find(Text("documents"))) variables.Set(Text("documents"), {});
  return variables;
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

StatusOr<MarkedText> ChatTemplate::Render(const std::vector<ChatMessage>& messages,
                                          const ChatOptions& options) const {
  try {
    const jinja::Budget budget(options.limits);
    const Dict variables = MakeVariables(special_tokens_, messages, options);
    return jinja::Render(*program_, variables).ToMarkedText();
  } catch (const jinja::Error& error) {
    return ToStatus(error);
  }
}

}  // namespace ropewalk
