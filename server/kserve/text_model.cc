#include "server/kserve/text_model.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/json.h"
#include "base/status.h"
#include "server/access/limits.h"
#include "server/api/generation_request.h"
#include "server/kserve/tensors.h"

namespace ropewalk::server::kserve {
namespace {

using Json = nlohmann::json;

// A text request's settings, which clients send as parameters, as inputs or as JSON.

struct TextSettings {
  api::GenerationRequest generation;
  bool stream = false;
  std::optional<bool> exclude_input_in_output;
  std::vector<std::string> further_outputs;  // NAME, for each return_NAME that is true
};

constexpr size_t kMaxJsonBytes = size_t{64} << 10;

// Clients often send a number, a flag or a list as a string.
Json Unquoted(const Json& text) {
  const auto& source = text.get_ref<const std::string&>();
  if (source == "True" || source == "False") return source == "True";
  if (source.size() > kMaxJsonBytes) return {};
  return JsonDocument(source).root().Tree();
}

template <typename T>
Status ReadPlain(const Json& value, T& out) {
  if constexpr (std::is_same_v<T, bool>) {
    if (!value.is_boolean()) return InvalidArgument("expected true or false");
  } else if constexpr (std::is_floating_point_v<T>) {
    if (!value.is_number() || std::abs(value.get<double>()) > std::numeric_limits<T>::max()) {
      return InvalidArgument("expected a finite number");
    }
  } else if (!value.is_number_integer() ||
             !(value.is_number_unsigned() ? std::in_range<T>(value.get<uint64_t>())
                                          : std::in_range<T>(value.get<int64_t>()))) {
    return InvalidArgument("expected a whole number from {} to {}", std::numeric_limits<T>::min(),
                           std::numeric_limits<T>::max());
  }
  out = value.get<T>();
  return OkStatus();
}

template <typename T>
Status ReadSetting(const Json& value, T& out) {
  return value.is_string() ? ReadPlain(Unquoted(value), out) : ReadPlain(value, out);
}

Status ReadSetting(const Json& value, std::string& out) {
  if (!value.is_string()) return InvalidArgument("expected a string");
  value.get_to(out);
  return OkStatus();
}

template <typename T>
Status ReadSetting(const Json& value, std::optional<T>& out) {
  return ReadSetting(value, out.emplace());
}

template <typename T>
Status ReadSetting(const Json& value, std::vector<T>& out) {
  out.clear();
  if (!value.is_array()) return ReadSetting(value, out.emplace_back());
  for (const Json& item : value) RW_RETURN_IF_ERROR(ReadSetting(item, out.emplace_back()));
  return OkStatus();
}

template <typename T>
Status ReadSamplingField(const Json& value, T SamplingParams::* /*param*/,
                         std::optional<double>& out) {
  T number = 0;
  RW_RETURN_IF_ERROR(ReadSetting(value, number));
  out = number;
  return OkStatus();
}

// Triton's own parameters.
Status ReadPriority(const Json& value, api::GenerationRequest& request) {
  uint16_t level = 0;  // 1 is the most urgent, and 0 is the default
  RW_RETURN_IF_ERROR(ReadSetting(value, level));
  request.priority = level == 0 ? 0 : 1 - level;
  return OkStatus();
}

Status ReadTimeout(const Json& value, api::GenerationRequest& request) {
  constexpr uint64_t kLongest = uint64_t{1} << 48;  // years; more would overflow the clock
  uint64_t microseconds = 0;
  RW_RETURN_IF_ERROR(ReadSetting(value, microseconds));
  if (microseconds > 0 && microseconds < kLongest) {
    request.deadline = Clock::now() + std::chrono::microseconds(microseconds);
  }
  return OkStatus();
}

Status ReadSetting(std::string_view name, const Json& value, TextSettings& out) {
  api::GenerationRequest& request = out.generation;
  if (value.is_null() || name == "triton_enable_empty_final_response") return OkStatus();
  if (name == "stream") return ReadSetting(value, out.stream);
  if (name == "exclude_input_in_output") return ReadSetting(value, out.exclude_input_in_output);
  if (name == "max_tokens") return ReadSetting(value, request.max_tokens);
  if (name == "n") return ReadSetting(value, request.n);
  if (name == "seed") return ReadSetting(value, request.seed);
  if (name == "stop") return ReadSetting(value, request.stop);
  if (name == "stop_token_ids") return ReadSetting(value, request.stop_token_ids);
  if (name == "ignore_eos") return ReadSetting(value, request.ignore_eos);
  if (const SamplingField* field = FindSamplingField(name)) {
    return std::visit(
        [&](auto param) { return ReadSamplingField(value, param, request.sampling[name]); },
        field->param);
  }
  if (name == "priority") return ReadPriority(value, request);
  if (name == "timeout") return ReadTimeout(value, request);
  if (constexpr std::string_view kReturn = "return_"; name.starts_with(kReturn)) {
    bool wanted = false;
    RW_RETURN_IF_ERROR(ReadSetting(value, wanted));
    if (wanted) out.further_outputs.emplace_back(name.substr(kReturn.size()));
    return OkStatus();
  }
  return InvalidArgument("a language model has no such input or parameter");
}

Status Apply(std::string_view name, const Json& value, TextSettings& out) {
  return WithContext(ReadSetting(name, value, out), Excerpt(name));
}

Json ToJson(const inference::InferParameter& parameter) {
  if (parameter.has_bool_param()) return parameter.bool_param();
  if (parameter.has_int64_param()) return parameter.int64_param();
  if (parameter.has_uint64_param()) return parameter.uint64_param();
  if (parameter.has_double_param()) return parameter.double_param();
  if (parameter.has_string_param()) return parameter.string_param();
  return {};
}

template <typename T>
Json Element(const Input& input) {
  T value;
  std::memcpy(&value, input.data.data(), sizeof(value));
  return value;
}

StatusOr<Json> ToJson(const Input& input) {
  const std::string_view type = input.type->name;
  if (type == "BYTES")
    return input.strings.size() == 1 ? Json(input.strings[0]) : Json(input.strings);
  if (input.data.size() == input.type->bytes) {
    if (type == "BOOL") return Json(input.data[0] != 0);
    if (type == "INT32") return Element<int32_t>(input);
    if (type == "INT64") return Element<int64_t>(input);
    if (type == "UINT32") return Element<uint32_t>(input);
    if (type == "UINT64") return Element<uint64_t>(input);
    if (type == "FP32") return Element<float>(input);
    if (type == "FP64") return Element<double>(input);
  }
  return InvalidArgument("{}: expected strings, one BOOL, or one number of 32 or 64 bits",
                         Excerpt(input.name));
}

Status ApplyJson(const Input& input, TextSettings& out) {
  const Json settings = input.strings.size() == 1 ? Unquoted(input.strings[0]) : Json();
  if (!settings.is_object()) {
    return InvalidArgument("sampling_parameters must be one JSON object of at most {} bytes",
                           kMaxJsonBytes);
  }
  for (const auto& [name, value] : settings.items()) RW_RETURN_IF_ERROR(Apply(name, value, out));
  return OkStatus();
}

// An input wins over the JSON in sampling_parameters, and that over a parameter.
StatusOr<TextSettings> ReadTextSettings(const inference::ModelInferRequest& request,
                                        std::span<const Input> inputs) {
  TextSettings settings;
  for (const auto& [name, value] : request.parameters()) {
    RW_RETURN_IF_ERROR(Apply(name, ToJson(value), settings));
  }
  const auto json = std::ranges::find(inputs, "sampling_parameters", &Input::name);
  if (json != inputs.end()) RW_RETURN_IF_ERROR(ApplyJson(*json, settings));
  for (auto input = inputs.begin(); input != inputs.end(); ++input) {
    if (input == json) continue;
    RW_ASSIGN_OR_RETURN(const Json value, ToJson(*input));
    RW_RETURN_IF_ERROR(Apply(input->name, value, settings));
  }
  // vLLM's way to keep every token.
  if (settings.generation.sampling["top_k"] == -1) settings.generation.sampling["top_k"] = 0;
  return settings;
}

struct TensorName {
  const char* name;
  const char* datatype;
};

constexpr TensorName kInputs[] = {{kTextInput, "BYTES"},
                                  {"stream", "BOOL"},
                                  {"sampling_parameters", "BYTES"},
                                  {"exclude_input_in_output", "BOOL"}};

enum Output { kText, kFinishReason, kOutputTokens, kInputTokens };
constexpr TensorName kOutputs[] = {{"text_output", "BYTES"},
                                   {"finish_reason", "BYTES"},
                                   {"num_output_tokens", "UINT32"},
                                   {"num_input_tokens", "UINT32"}};

void AppendCount(uint32_t count, std::string& data) {
  data.append(reinterpret_cast<const char*>(&count), sizeof(count));
}

StatusOr<std::string> TakePrompt(std::vector<Input>& inputs) {
  const auto input = std::ranges::find(inputs, kTextInput, &Input::name);
  if (input == inputs.end() || input->strings.size() != 1) {
    return InvalidArgument("a language model needs the input {}, of one BYTES element", kTextInput);
  }
  std::string prompt = std::move(input->strings[0]);
  inputs.erase(input);
  return prompt;
}

}  // namespace

void DescribeTextModel(inference::ModelMetadataResponse& metadata) {
  metadata.set_platform(kTextPlatform);
  for (const auto& [name, datatype] : kInputs) {
    Describe(*metadata.add_inputs(), name, datatype, std::array<int64_t, 1>{1});
  }
  for (const TensorName& output : kOutputs) {
    const int64_t size = &output == &kOutputs[kInputTokens] ? 1 : -1;
    Describe(*metadata.add_outputs(), output.name, output.datatype, {&size, 1});
  }
}

StatusOr<TextRequest> ReadTextRequest(inference::ModelInferRequest& request) {
  RW_ASSIGN_OR_RETURN(std::vector<Input> inputs, TakeInputs(request));
  RW_ASSIGN_OR_RETURN(std::string prompt, TakePrompt(inputs));
  RW_ASSIGN_OR_RETURN(TextSettings settings, ReadTextSettings(request, inputs));

  TextRequest text{std::move(settings.generation), settings.stream};
  if (!settings.exclude_input_in_output.value_or(text.stream)) text.echo = prompt;
  text.generation.model = request.model_name();
  text.generation.prompt = std::move(prompt);

  if (!settings.further_outputs.empty() && request.outputs().empty()) {
    request.add_outputs()->set_name(kOutputs[kText].name);
  }
  for (const std::string& name : settings.further_outputs) request.add_outputs()->set_name(name);
  std::vector<std::string> offered;
  for (const TensorName& output : kOutputs) offered.emplace_back(output.name);
  RW_ASSIGN_OR_RETURN(text.outputs, ChooseOutputs(request, offered));
  return text;
}

Status TextAnswer::Add(const api::GenerationEvent& event) {
  if (event.header) bytes_ = echo_.size() * choice_count_;
  for (const api::ChoicePiece& piece : event.choices) bytes_ += piece.text.size();
  if (bytes_ > access::kMaxWholeAnswerBytes) {
    return ResourceExhausted("the answer is over {} MiB; stream it, and leave the input out",
                             access::kMaxWholeAnswerBytes >> 20);
  }
  if (event.header) unsent_.choices.assign(choice_count_, {.text = echo_});
  for (const api::ChoicePiece& piece : event.choices)
    tokens_ += static_cast<int>(piece.token_ids.size());
  api::Append(event, unsent_);
  return OkStatus();
}

bool TextAnswer::has_news() const {
  return std::ranges::any_of(
      unsent_.choices, [](const api::ChoicePiece& choice) { return !choice.token_ids.empty(); });
}

void TextAnswer::Flush(inference::ModelInferResponse& response) {
  const api::GenerationHeader& header = *unsent_.header;
  std::array<std::string, std::size(kOutputs)> data;
  for (api::ChoicePiece& choice : unsent_.choices) {
    const char* reason = choice.finish_reason == engine::FinishReason::kLength ? "length" : "stop";
    AppendString(std::exchange(choice.text, {}), data[kText]);
    AppendString(choice.finish_reason ? reason : "", data[kFinishReason]);
    AppendCount(std::exchange(choice.token_ids, {}).size(), data[kOutputTokens]);
  }
  AppendCount(header.prompt_tokens, data[kInputTokens]);
  bytes_ = 0;

  for (const size_t output : outputs_) {
    const int64_t size = output == kInputTokens ? 1 : std::ssize(unsent_.choices);
    AddOutput(response, kOutputs[output].name, kOutputs[output].datatype, {&size, 1},
              std::move(data[output]));
  }
  response.set_model_name(header.model);
  (*response.mutable_parameters())["seed"].set_uint64_param(header.seed);
  (*response.mutable_parameters())["fingerprint"].set_string_param(header.fingerprint);
}

}  // namespace ropewalk::server::kserve
