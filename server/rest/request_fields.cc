#include "server/rest/request_fields.h"

#include <absl/strings/str_split.h>
#include <algorithm>
#include <charconv>
#include <utility>

#include "server/access/limits.h"

namespace ropewalk::server::rest {
namespace {

using Format = grammar::OutputFormat::Kind;

constexpr std::string_view kBillingStamp = "x-anthropic-billing-header:";

// Other servers' fields that would change the answer, each with the values at which it does not.
constexpr std::pair<std::string_view, std::string_view> kUnsupported[] = {
    {"allowed_token_ids", "null"},
    {"bad_words", "[]"},
    {"chat_template", "null"},
    {"custom_logit_processor", "null"},
    {"documents", "[]"},
    {"dry_multiplier", "0"},
    {"dynatemp_range", "0"},
    {"ebnf", "null"},
    {"grammar", "\"\""},
    {"guided_grammar", "null"},
    {"image_data", "[]"},
    {"include_reasoning", "true"},
    {"include_stop_str_in_output", "false"},
    {"length_penalty", "1"},
    {"logits_processors", "[]"},
    {"lora", "[]"},
    {"lora_path", "null"},
    {"max_new_tokens", "null"},
    {"min_new_tokens", "0"},
    {"min_tokens", "0"},
    {"mirostat", "0"},
    {"moderation", "null"},
    {"multi_modal_data", "{}"},
    {"n_cmpl", "1"},
    {"n_indent", "0"},
    {"n_probs", "0"},
    {"no_repeat_ngram_size", "0"},
    {"post_sampling_probs", "false"},
    {"prompt_embeds", "null"},
    {"prompt_logprobs", "null"},
    {"regex", "null"},
    {"return_tokens_as_token_ids", "false"},
    {"samplers", "null"},
    {"skip_special_tokens", "true"},
    {"structural_tag", "null"},
    {"t_max_predict_ms", "0|-1"},
    {"tfs_z", "1"},
    {"top_a", "0"},
    {"top_n_sigma", "0|-1"},
    {"truncate_prompt_tokens", "null"},
    {"typ_p", "1"},
    {"typical_p", "1"},
    {"use_beam_search", "false"},
    {"xtc_probability", "0"},
};

void ReadLogitBias(JsonView biases, registry::SamplingFields& sampling) {
  for (const auto& [key, bias] : biases.Members(access::kMaxLogitBiases)) {
    TokenId id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || end != key.data() + key.size()) {
      biases.Fail(fmt::format("has the key \"{}\", which is not a token id", Excerpt(key)));
    }
    sampling.logit_bias.emplace_back(id, bias.Required().Float().value_or(0));
  }
  std::ranges::sort(sampling.logit_bias);
}

registry::SamplingFields ReadSampling(JsonView body) {
  registry::SamplingFields sampling;
  for (const SamplingField& field : kSamplingFields) {
    JsonView value = body[field.name];
    if (field.name == "repetition_penalty") value = value.Or(body["repeat_penalty"]);
    sampling[field.name] = field.is_whole() ? std::optional<double>(value.Int())
                                            : std::optional<double>(value.Float());
  }
  if (sampling["top_k"] == -1) sampling["top_k"] = 0;
  // OpenAI takes 0, which keeps the likeliest token alone.
  if (sampling["top_p"] == 0) sampling["top_p"] = sampling["top_k"] = 1;
  if (sampling["repetition_penalty"].value_or(1) != 1) RefuseField(body["repeat_last_n"], "-1");
  ReadLogitBias(body["logit_bias"], sampling);
  return sampling;
}

void SetFormat(JsonView field, Format kind, api::GenerationRequest& request) {
  if (!field.given()) return;
  grammar::OutputFormat& format = request.output_format;
  if (format.kind != Format::kText) field.Fail("is a second output format; give only one");
  format.kind = kind;
  if (kind == Format::kChoice) format.choices = ReadStrings(field, grammar::kMaxFormatChoices);
  if (kind == Format::kRegex) format.source = field.String();
  if (kind == Format::kJsonSchema)
    format.source = field.is_string() ? field.String() : field.Text();
}

void ReadGuidedFormats(JsonView body, api::GenerationRequest& request) {
  const JsonView outputs = body["structured_outputs"];
  RefuseField(outputs["grammar"]);
  RefuseField(outputs["structural_tag"]);
  if (outputs["json_object"].Bool().value_or(false)) {
    SetFormat(outputs["json_object"], Format::kJsonObject, request);
  }
  for (const JsonView schema : {outputs["json"], body["guided_json"], body["json_schema"]}) {
    SetFormat(schema, Format::kJsonSchema, request);
  }
  for (const JsonView regex : {outputs["regex"], body["guided_regex"]}) {
    SetFormat(regex, Format::kRegex, request);
  }
  for (const JsonView choice : {outputs["choice"], body["guided_choice"]}) {
    SetFormat(choice, Format::kChoice, request);
  }
}

}  // namespace

api::GenerationRequest ReadCommonFields(JsonView body) {
  for (const auto& [name, harmless] : kUnsupported) RefuseField(body[name], harmless);
  api::GenerationRequest request;
  request.model = body["model"].String();
  request.sampling = ReadSampling(body);
  if (body["seed"].Text() != "-1") request.seed = body["seed"].Bits();
  request.stop = ReadStrings(body["stop"].Or(body["stop_sequences"]), access::kMaxStopStrings);
  request.stop_token_ids = ReadTokenIds(body["stop_token_ids"], access::kMaxStopTokens);
  request.ignore_eos = body["ignore_eos"].Bool().value_or(false);
  request.priority = -body["priority"].Int().value_or(0);  // in vLLM, lower runs first
  request.cache_salt = body["cache_salt"].String();
  request.fingerprint = body["fingerprint"].String();
  request.resume_token_ids = ReadTokenIds(body["resume_token_ids"], kMaxInputTokens);
  if (body["context_shift"].Bool().value_or(false)) {
    request.context_shift_keep = body["keep"].Or(body["n_keep"]).Int().value_or(0);
  }
  ReadGuidedFormats(body, request);
  return request;
}

void RefuseField(JsonView field, std::string_view harmless) {
  const std::string text = field.Text();
  for (const std::string& value :
       std::vector<std::string>(absl::StrSplit(std::string(harmless), '|'))) {
    if (!field.given() || text == value || text == value + ".0") return;
  }
  field.Fail("is not supported");
}

std::optional<int> ReadTokenLimit(JsonView limit) {
  const std::optional<int> tokens = limit.Int();
  return tokens == -1 ? std::nullopt : tokens;
}

std::vector<std::string> ReadStrings(JsonView strings, size_t max_items) {
  if (strings.is_string()) return {strings.String()};
  std::vector<std::string> read;
  for (const JsonView item : strings.Items(max_items)) read.push_back(item.Required().String());
  return read;
}

std::vector<TokenId> ReadTokenIds(JsonView ids, size_t max_items) {
  std::vector<TokenId> read;
  for (const JsonView id : ids.Items(max_items)) read.push_back(id.Required().Int().value_or(0));
  return read;
}

void ReadOutputFormat(JsonView format, api::GenerationRequest& request) {
  if (!format.given()) return;
  const std::string type = format["type"].Required().OneOf({"text", "json_object", "json_schema"});
  if (type == "text") return;
  const JsonView schema =
      format["json_schema"].given() ? format["json_schema"]["schema"].Required() : format["schema"];
  if (type == "json_schema" || schema.given()) {
    request.output_format.strict = format["json_schema"].Or(format)["strict"].Bool().value_or(true);
    return SetFormat(schema.Required(), Format::kJsonSchema, request);
  }
  SetFormat(format, Format::kJsonObject, request);
}

void AppendPart(const std::string& part, std::string& text) {
  if (!text.empty() && !part.empty()) text += kBetweenParts;
  text += part;
}

chat::Content ReadPart(JsonView part) {
  if (part.is_string()) return part.String();
  const std::string type = part["type"].Required().OneOf(
      {"text", "input_text", "output_text", "reasoning_text", "summary_text", "refusal"});
  return part[type == "refusal" ? "refusal" : "text"].Required().String();
}

chat::Content ReadContent(JsonView content) {
  if (!content.is_array()) return content.String();
  chat::Content parts;
  for (const JsonView part : content.Items(access::kMaxMessages))
    parts.Append(ReadPart(part), kBetweenParts);
  return parts;
}

api::ChatPrompt MakeChat(std::vector<chat::ChatMessage> turns, JsonView body) {
  // Claude Code's first line changes from request to request, and is not meant for the model.
  if (!turns.empty() && turns[0].role == "system") {
    if (const std::string text = turns[0].content.Text(); text.starts_with(kBillingStamp)) {
      turns[0].content = text.substr(std::min(text.find('\n'), text.size() - 1) + 1);
    }
  }
  api::ChatPrompt chat{std::move(turns)};
  chat.continue_final_message = body["continue_final_message"].Bool().value_or(false);
  chat.options.add_generation_prompt =
      body["add_generation_prompt"].Bool().value_or(!chat.continue_final_message);
  chat.options.variables = body["chat_template_kwargs"].ObjectCopy();
  chat.thinking.budget_tokens =
      ReadTokenLimit(body["thinking_token_budget"].Or(body["thinking_budget_tokens"]));
  chat.thinking.enabled = body["enable_thinking"].Bool();
  return chat;
}

}  // namespace ropewalk::server::rest
