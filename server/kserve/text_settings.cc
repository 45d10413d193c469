#include "server/kserve/text_settings.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <type_traits>
#include <utility>

#include "server/core/limits.h"

namespace ropewalk::kserve {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxJsonBytes = size_t{64} << 10;

// Clients often send a number, a flag or a list as a string.
Json Unquoted(const Json& text) {
  const auto& source = text.get_ref<const std::string&>();
  if (source == "True" || source == "False") return source == "True";
  if (source.size() > kMaxJsonBytes) return {};
  return Json::parse(source, nullptr, /*allow_exceptions=*/false);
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

// Triton's own parameters.
Status ReadPriority(const Json& value, GenerationRequest& request) {
  uint16_t level = 0;  // 1 is the most urgent, and 0 is the default
  RW_RETURN_IF_ERROR(ReadSetting(value, level));
  request.priority = level == 0 ? 0 : 1 - level;
  return OkStatus();
}

Status ReadTimeout(const Json& value, GenerationRequest& request) {
  constexpr uint64_t kLongest = uint64_t{1} << 48;  // years; more would overflow the clock
  uint64_t microseconds = 0;
  RW_RETURN_IF_ERROR(ReadSetting(value, microseconds));
  if (microseconds > 0 && microseconds < kLongest) {
    request.deadline = Clock::now() + std::chrono::microseconds(microseconds);
  }
  return OkStatus();
}

Status ReadSetting(std::string_view name, const Json& value, TextSettings& out) {
  GenerationRequest& request = out.generation;
  SamplingFields& sampling = request.sampling;
  if (value.is_null() || name == "triton_enable_empty_final_response") return OkStatus();
  if (name == "stream") return ReadSetting(value, out.stream);
  if (name == "exclude_input_in_output") return ReadSetting(value, out.exclude_input_in_output);
  if (name == "max_tokens") return ReadSetting(value, request.max_tokens);
  if (name == "n") return ReadSetting(value, request.n);
  if (name == "seed") return ReadSetting(value, request.seed);
  if (name == "stop") return ReadSetting(value, request.stop);
  if (name == "stop_token_ids") return ReadSetting(value, request.stop_token_ids);
  if (name == "ignore_eos") return ReadSetting(value, request.ignore_eos);
  if (name == "temperature") return ReadSetting(value, sampling.temperature);
  if (name == "top_k") return ReadSetting(value, sampling.top_k);
  if (name == "top_p") return ReadSetting(value, sampling.top_p);
  if (name == "min_p") return ReadSetting(value, sampling.min_p);
  if (name == "repetition_penalty") return ReadSetting(value, sampling.repetition_penalty);
  if (name == "presence_penalty") return ReadSetting(value, sampling.presence_penalty);
  if (name == "frequency_penalty") return ReadSetting(value, sampling.frequency_penalty);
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

}  // namespace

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
  if (settings.generation.sampling.top_k == -1) settings.generation.sampling.top_k = 0;
  return settings;
}

}  // namespace ropewalk::kserve
