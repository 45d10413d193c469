#include "client/cpp/cli/generate_flags.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "base/json.h"
#include "base/text.h"

namespace ropewalk::cli {
namespace {

constexpr std::streamsize kMaxJsonBytes = 8 << 20;

// A flag's value is JSON if it starts with a bracket, and otherwise names a file of it.
StatusOr<JsonDocument> ReadJson(std::string_view flag, const std::string& value) {
  std::string text = value;
  const size_t start = value.find_first_not_of(" \t\r\n");
  if (start == std::string::npos || (value[start] != '{' && value[start] != '[')) {
    std::ifstream file(value, std::ios::binary);
    text.resize(kMaxJsonBytes + 1);
    text.resize(file.read(text.data(), kMaxJsonBytes + 1).gcount());
    if (file.good())
      return InvalidArgument("{}: {} is over {} MiB", flag, value, kMaxJsonBytes >> 20);
    if (!file.eof()) return NotFound("{}: cannot read {}: {}", flag, value, std::strerror(errno));
    RW_ASSIGN_OR_RETURN(text, FromSavedText(text));
  }
  JsonDocument document(text, {.what = flag, .max_depth = 128, .may_quote = true});
  RW_RETURN_IF_ERROR(document.status());
  return document;
}

Status AddTools(const JsonDocument& tools, v1::Chat& chat) {
  if (!tools.root().is_array()) return InvalidArgument("--tools must be a JSON array");
  for (const JsonView entry : tools.root().Items()) {
    const JsonView function = entry["function"].Or(entry);
    v1::Tool& tool = *chat.add_tools();
    tool.set_name(function["name"].Required().String());
    tool.set_description(function["description"].String());
    if (function["parameters"].present()) tool.set_parameters_json(function["parameters"].Text());
    tool.set_strict(function["strict"].Bool().value_or(false));
  }
  return WithContext(tools.status(), "--tools");
}

void SetToolChoice(const std::string& word, v1::ToolChoice& choice) {
  choice.set_name(word);
  if (word == "auto") choice.set_mode(v1::TOOL_MODE_AUTO);
  if (word == "none") choice.set_mode(v1::TOOL_MODE_NONE);
  if (word == "required") choice.set_mode(v1::TOOL_MODE_REQUIRED);
}

}  // namespace

void ChatFlags::AddTo(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {{"--system", &system, "The system message"},
       {"--template-variables", &template_variables,
        "A JSON object of further variables for the chat template"},
       {"--tools", &tools, "A JSON array of tools as in OpenAI's API, or a file of it"},
       {"--tool-choice", &tool_choice, "auto, none, required, or a tool's name"},
       {"--no-thinking", &no_thinking, "Have a reasoning model answer at once"},
       {"--thinking-budget", &thinking_budget, "Most tokens of reasoning before the answer"}});
}

StatusOr<v1::Chat> ChatFlags::Start() const {
  v1::Chat chat;
  chat.set_template_variables_json(template_variables);
  if (system) AddMessage(chat, "system", *system);
  if (tools) {
    RW_ASSIGN_OR_RETURN(const JsonDocument list, ReadJson("--tools", *tools));
    RW_RETURN_IF_ERROR(AddTools(list, chat));
  }
  if (tool_choice) SetToolChoice(*tool_choice, *chat.mutable_tool_choice());
  if (no_thinking) chat.mutable_thinking()->set_enabled(false);
  if (thinking_budget) chat.mutable_thinking()->set_budget_tokens(*thinking_budget);
  return chat;
}

void FormatFlags::AddTo(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {{"--json-object", &json_object, "Answer with a JSON object"},
       {"--json-schema", &json_schema, "Answer with JSON under this schema, or that in this file"},
       {"--no-strict", &no_strict, "Pass over what cannot be enforced of --json-schema"},
       {"--regex", &regex, "Answer with text that this regular expression matches"},
       {"--one-of", &one_of, "Answer with one of these texts; give it once for each"}});
}

Status FormatFlags::Fill(v1::OutputFormat& format) const {
  const std::array given = {json_object, json_schema.has_value(), regex.has_value(),
                            !one_of.empty()};
  if (std::ranges::count(given, true) > 1) {
    return InvalidArgument(
        "give at most one of --json-object, --json-schema, --regex and --one-of");
  }
  if (json_object) format.set_json_object(true);
  if (json_schema) {
    RW_ASSIGN_OR_RETURN(const JsonDocument schema, ReadJson("--json-schema", *json_schema));
    format.set_json_schema(schema.root().Text());
  }
  if (no_strict) format.set_strict(false);
  if (regex) format.set_regex(*regex);
  for (const std::string& text : one_of) format.mutable_choice()->add_values(text);
  return OkStatus();
}

void AddMessage(v1::Chat& chat, const std::string& role, const std::string& content) {
  v1::ChatMessage& message = *chat.add_messages();
  message.set_role(role);
  message.set_content(content);
}

void SamplingFlags::AddTo(std::vector<Option>& options) {
  options.push_back(
      {"--max-tokens", &max_tokens, "Most tokens to generate (default: until the model stops)"});
  for (size_t i = 0; i < fields.size(); ++i) {
    const SamplingField& field = kSamplingFields[i];
    std::string flag = fmt::format("--{}", field.name);
    std::ranges::replace(flag, '_', '-');
    const OptionTarget target =
        field.is_whole() ? OptionTarget(&fields[i].emplace<1>()) : &fields[i].emplace<0>();
    options.push_back({flag, target, std::string(field.help)});
  }
  options.insert(
      options.end(),
      {{"--logit-bias", &logit_bias, "ID=BIAS, added to that token's logit; may be repeated"},
       {"--seed", &seed, "The same seed gives the same answer (default: drawn by the server)"},
       {"--stop", &stop, "End before this text; may be repeated"},
       {"--stop-token-id", &stop_token_ids, "End at this token; may be repeated"},
       {"--ignore-eos", &ignore_eos, "Go on past the model's end tokens"},
       {"--context-shift", &context_shift, "When the context is full, drop old tokens and go on"},
       {"--keep", &keep, "With --context-shift: how many of the first tokens are never dropped"},
       {"--cache-salt", &cache_salt, "Share cached prefixes only with requests that have this"}});
  format.AddTo(options);
}

StatusOr<v1::GenerateRequest> SamplingFlags::MakeRequest() const {
  v1::GenerateRequest request;
  if (max_tokens) request.set_max_tokens(*max_tokens);
  request.set_ignore_eos(ignore_eos);
  RW_RETURN_IF_ERROR(format.Fill(*request.mutable_output_format()));
  if (keep && !context_shift) return InvalidArgument("--keep goes with --context-shift");
  if (context_shift) request.mutable_context_shift()->set_keep(keep.value_or(0));
  request.set_cache_salt(cache_salt);
  for (const std::string& text : stop) request.add_stop(text);
  for (const std::string& text : stop_token_ids) {
    int32_t id = 0;
    if (!absl::SimpleAtoi(text, &id)) {
      return InvalidArgument("--stop-token-id is '{}'; expected a token id", text);
    }
    request.add_stop_token_ids(id);
  }

  v1::Sampling& sampling = *request.mutable_sampling();
  const google::protobuf::Reflection& setter = *v1::Sampling::GetReflection();
  for (size_t i = 0; i < fields.size(); ++i) {
    const auto* number =
        v1::Sampling::GetDescriptor()->FindFieldByName(std::string(kSamplingFields[i].name));
    if (const auto* real = std::get_if<0>(&fields[i]); real && *real)
      setter.SetFloat(&sampling, number, **real);
    if (const auto* whole = std::get_if<1>(&fields[i]); whole && *whole)
      setter.SetInt32(&sampling, number, **whole);
  }
  if (seed) sampling.set_seed(*seed);
  for (const std::string& text : logit_bias) {
    const size_t equals = text.find('=');
    int32_t id = 0;
    float bias = 0;
    if (equals == std::string::npos || !absl::SimpleAtoi(text.substr(0, equals), &id) ||
        !absl::SimpleAtof(text.substr(equals + 1), &bias)) {
      return InvalidArgument("--logit-bias is '{}'; expected ID=BIAS, such as 42=-5", text);
    }
    (*sampling.mutable_logit_bias())[id] = bias;
  }
  return request;
}

}  // namespace ropewalk::cli
