#include "server/grpc/messages.h"

#include <algorithm>
#include <utility>

#include "base/scratch.h"
#include "server/access/limits.h"
#include "server/api/request_plan.h"

namespace ropewalk::server::rpc {
namespace {

// A string on the heap, and its place in a list.
constexpr int64_t kSpelledTokenBytes = 80;
constexpr std::string_view kNoParameters = R"({"type": "object", "properties": {}})";

template <typename T>
std::vector<T> ToVector(const google::protobuf::RepeatedField<T>& field) {
  return {field.begin(), field.end()};
}

// One entry past a limit is enough to be refused, and millions of empty ones are costly to copy.
int EntriesToCopy(int entries, size_t limit) {
  return std::min(entries, static_cast<int>(limit) + 1);
}

chat::ChatMessage FromProto(const v1::ChatMessage& message) {
  chat::ChatMessage turn{message.role(), message.content(), message.reasoning(), message.name(),
                         message.tool_call_id()};
  for (int i = 0; i < EntriesToCopy(message.tool_calls_size(), chat::kMaxCallsInMessage); ++i) {
    const v1::ToolCall& call = message.tool_calls(i);
    turn.calls.push_back({call.id(), call.name(), call.arguments_json()});
  }
  return turn;
}

Status ReadOptions(const v1::Chat& message, chat::ChatOptions& options) {
  if (message.has_add_generation_prompt())
    options.add_generation_prompt = message.add_generation_prompt();
  RW_RETURN_IF_ERROR(access::CheckEntries("tools", message.tools_size(), chat::kMaxTools));
  for (const v1::Tool& tool : message.tools()) {
    const std::string name = fmt::format("tools[{}].parameters_json", options.tools.size());
    const std::string_view text = tool.parameters_json();
    RW_ASSIGN_OR_RETURN(JsonDocument parameters,
                        ReadEmbeddedJson(text.empty() ? kNoParameters : text, name));
    options.tools.push_back(
        {tool.name(), tool.description(), std::move(parameters), tool.strict()});
  }
  const std::string& variables = message.template_variables_json();
  if (variables.empty()) return OkStatus();
  RW_RETURN_IF_ERROR(ScratchMeter::Need(JsonDocument::BytesFor(variables)));
  // The template has its own limit on depth.
  options.variables = JsonDocument(variables, {"the template's variables", SIZE_MAX});
  return options.variables.status();
}

StatusOr<chat::ToolChoice> FromProto(const v1::ToolChoice& message) {
  if (!v1::ToolMode_IsValid(message.mode())) {
    return InvalidArgument("tool_choice.mode is {}, which is not a ToolMode",
                           static_cast<int>(message.mode()));
  }
  chat::ToolChoice choice{.name = message.name()};
  if (message.has_name()) choice.mode = chat::ToolChoice::Mode::kNamed;
  if (message.mode() == v1::TOOL_MODE_NONE) choice.mode = chat::ToolChoice::Mode::kNone;
  if (message.mode() == v1::TOOL_MODE_REQUIRED) choice.mode = chat::ToolChoice::Mode::kRequired;
  if (message.has_parallel()) choice.parallel = message.parallel();
  return choice;
}

StatusOr<api::ChatPrompt> FromProto(const v1::Chat& message) {
  api::ChatPrompt chat;
  for (int i = 0; i < EntriesToCopy(message.messages_size(), access::kMaxMessages); ++i) {
    chat.messages.push_back(FromProto(message.messages(i)));
  }
  chat.continue_final_message = message.continue_final_message();
  RW_RETURN_IF_ERROR(ReadOptions(message, chat.options));
  RW_ASSIGN_OR_RETURN(chat.tool_choice, FromProto(message.tool_choice()));
  const v1::Thinking& thinking = message.thinking();
  if (thinking.has_enabled()) chat.thinking.enabled = thinking.enabled();
  if (thinking.has_budget_tokens()) chat.thinking.budget_tokens = thinking.budget_tokens();
  return chat;
}

grammar::OutputFormat FromProto(const v1::OutputFormat& message) {
  using enum grammar::OutputFormat::Kind;
  if (message.json_object()) return {kJsonObject};
  if (message.has_json_schema())
    return {kJsonSchema, message.json_schema(), {}, !message.has_strict() || message.strict()};
  if (message.has_regex()) return {kRegex, message.regex()};
  if (!message.has_choice()) return {};
  const auto& values = message.choice().values();
  const int count = EntriesToCopy(values.size(), grammar::kMaxFormatChoices);
  return {kChoice, "", {values.begin(), values.begin() + count}};
}

registry::SamplingFields FromProto(const v1::Sampling& message) {
  registry::SamplingFields sampling;
  const google::protobuf::Reflection& fields = *v1::Sampling::GetReflection();
  for (const SamplingField& field : kSamplingFields) {
    const auto* number = v1::Sampling::GetDescriptor()->FindFieldByName(std::string(field.name));
    if (!fields.HasField(message, number)) continue;
    sampling[field.name] = field.is_whole() ? fields.GetInt32(message, number)
                                            : double{fields.GetFloat(message, number)};
  }
  for (const auto& [id, bias] : message.logit_bias()) sampling.logit_bias.emplace_back(id, bias);
  // A map's order changes from run to run.
  std::ranges::sort(sampling.logit_bias, {}, &std::pair<TokenId, float>::first);
  return sampling;
}

void AddLogprobs(const std::vector<api::SpelledLogprob>& entries,
                 google::protobuf::RepeatedPtrField<v1::TokenLogprob>& field) {
  for (const api::SpelledLogprob& entry : entries) {
    v1::TokenLogprob& added = *field.Add();
    added.set_token_id(entry.id);
    added.set_token_bytes(entry.bytes);
    added.set_logprob(entry.logprob);
    AddLogprobs(entry.top, *added.mutable_top());
  }
}

v1::FinishReason ToProto(engine::FinishReason reason) {
  if (reason == engine::FinishReason::kToolCalls) return v1::FINISH_REASON_TOOL_CALLS;
  return reason == engine::FinishReason::kStop ? v1::FINISH_REASON_STOP : v1::FINISH_REASON_LENGTH;
}

void SetChoice(const api::ChoicePiece& piece, v1::Choice& choice) {
  choice.set_index(piece.index);
  choice.set_text(piece.text);
  choice.set_reasoning(piece.reasoning);
  choice.mutable_token_ids()->Add(piece.token_ids.begin(), piece.token_ids.end());
  AddLogprobs(piece.logprobs, *choice.mutable_logprobs());
  for (const chat::ToolCallDelta& delta : piece.tool_calls) {
    v1::ToolCall& call = *choice.add_tool_calls();
    call.set_index(delta.index);
    call.set_id(delta.id);
    call.set_name(delta.name);
    call.set_arguments_json(delta.arguments);
  }
  if (piece.finish_reason) choice.set_finish_reason(ToProto(*piece.finish_reason));
  choice.set_stop_string(piece.stop_string);
}

}  // namespace

StatusOr<api::GenerationRequest> FromProto(const v1::GenerateRequest& message) {
  api::GenerationRequest request;
  request.model = message.model();
  if (message.has_prompt()) request.prompt = message.prompt();
  if (message.has_token_ids()) request.prompt = ToVector(message.token_ids().ids());
  if (message.has_chat()) {
    RW_ASSIGN_OR_RETURN(request.prompt, FromProto(message.chat()));
  }
  if (message.has_max_tokens()) request.max_tokens = message.max_tokens();
  request.sampling = FromProto(message.sampling());
  if (message.sampling().has_seed()) request.seed = message.sampling().seed();
  if (message.has_n()) request.n = message.n();
  request.stop.assign(
      message.stop().begin(),
      message.stop().begin() + EntriesToCopy(message.stop_size(), access::kMaxStopStrings));
  request.stop_token_ids = ToVector(message.stop_token_ids());
  request.ignore_eos = message.ignore_eos();
  request.logprobs = message.logprobs();
  request.top_logprobs = message.top_logprobs();
  request.prompt_logprobs = message.prompt_logprobs();
  request.resume_token_ids = ToVector(message.resume_token_ids());
  request.fingerprint = message.fingerprint();
  request.priority = message.priority();
  request.output_format = FromProto(message.output_format());
  if (message.has_context_shift()) request.context_shift_keep = message.context_shift().keep();
  request.cache_salt = message.cache_salt();
  for (int i = 0; i < EntriesToCopy(message.resume_choices_size(), access::kMaxChoices); ++i) {
    request.resume_choices.push_back(ToVector(message.resume_choices(i).ids()));
  }
  return request;
}

v1::GenerateStreamResponse ToProto(const api::GenerationEvent& event) {
  v1::GenerateStreamResponse message;
  if (event.header) {
    message.set_model(event.header->model);
    message.set_fingerprint(event.header->fingerprint);
    message.set_seed(event.header->seed);
    for (const std::string& warning : event.header->warnings) message.add_warnings(warning);
  }
  AddLogprobs(event.prompt_logprobs, *message.mutable_prompt_logprobs());
  for (const api::ChoicePiece& piece : event.choices) SetChoice(piece, *message.add_choices());
  if (event.usage) {
    v1::Usage& usage = *message.mutable_usage();
    usage.set_prompt_tokens(event.usage->prompt_tokens);
    usage.set_completion_tokens(event.usage->completion_tokens);
    usage.set_cached_tokens(event.usage->cached_tokens);
    usage.set_dropped_tokens(event.usage->dropped_tokens);
    usage.set_reasoning_tokens(event.usage->reasoning_tokens);
  }
  return message;
}

StatusOr<v1::TokenizeResponse> Answer(const registry::ServedModel& model,
                                      const v1::TokenizeRequest& request) {
  api::Prompt prompt;
  if (request.has_text()) prompt = request.text();
  if (request.has_chat()) {
    RW_ASSIGN_OR_RETURN(prompt, FromProto(request.chat()));
  }
  text::EncodeOptions options;
  if (request.has_add_special_tokens()) options.add_special = request.add_special_tokens();
  if (request.has_parse_special_tokens()) options.parse_special = request.parse_special_tokens();
  RW_ASSIGN_OR_RETURN(const std::vector<TokenId> ids, api::EncodePrompt(model, prompt, options));

  v1::TokenizeResponse response;
  response.mutable_token_ids()->Add(ids.begin(), ids.end());
  if (request.with_token_bytes()) {
    RW_RETURN_IF_ERROR(access::CheckEntries("token_bytes", ids.size(), access::kMaxSpelledTokens));
    RW_RETURN_IF_ERROR(ScratchMeter::Need(std::ssize(ids) * kSpelledTokenBytes));
    for (const TokenId id : ids) *response.add_token_bytes() = model.tokenizer->TokenBytes(id);
  }
  return response;
}

StatusOr<v1::DetokenizeResponse> Answer(const registry::ServedModel& model,
                                        const v1::DetokenizeRequest& request) {
  const std::span<const TokenId> ids(request.token_ids().data(), request.token_ids_size());
  v1::DetokenizeResponse response;
  RW_ASSIGN_OR_RETURN(
      *response.mutable_text(),
      api::DecodeTokens(model, ids, {.skip_special = request.skip_special_tokens()}));
  return response;
}

}  // namespace ropewalk::server::rpc
