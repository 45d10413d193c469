#include "server/generation/sampling_fields.h"

#include <absl/strings/numbers.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "runtime/engine/validate.h"
#include "runtime/formats/hf_sampling.h"
#include "server/core/limits.h"

namespace ropewalk {
namespace {

constexpr std::string_view kModelKeys = "general.sampling.";

// Calls `visit(name, key, field, param)`. The key is a GGUF's, or empty if that has none.
template <typename Visit>
void ForEachField(const Visit& visit) {
  using Fields = SamplingFields;
  using Params = SamplingParams;
  visit("temperature", "temp", &Fields::temperature, &Params::temperature);
  visit("top_k", "top_k", &Fields::top_k, &Params::top_k);
  visit("top_p", "top_p", &Fields::top_p, &Params::top_p);
  visit("min_p", "min_p", &Fields::min_p, &Params::min_p);
  visit("repetition_penalty", "penalty_repeat", &Fields::repetition_penalty,
        &Params::repetition_penalty);
  visit("presence_penalty", "", &Fields::presence_penalty, &Params::presence_penalty);
  visit("frequency_penalty", "", &Fields::frequency_penalty, &Params::frequency_penalty);
}

bool ReadField(const std::string& text, std::optional<int>& field) {
  return absl::SimpleAtoi(text, &field.emplace());
}

bool ReadField(const std::string& text, std::optional<float>& field) {
  return absl::SimpleAtof(text, &field.emplace());
}

// Rules of transformers' and settings of llama.cpp's samplers that we lack.
Status RefuseOtherSamplers(const Metadata& metadata, bool penalizes) {
  RW_ASSIGN_OR_RETURN(const std::string rule, metadata.GetString(kUnsupportedRuleKey, ""));
  if (!rule.empty()) return Unimplemented("{} is not supported", Excerpt(rule, 128));
  const std::pair<std::string_view, double> neutral[] = {
      {"mirostat", 0}, {"xtc_probability", 0}, {"penalty_last_n", -1}, {"sequence", 0}};
  for (const auto& [name, value] : neutral) {
    const std::string key = fmt::format("{}{}", kModelKeys, name);
    const StatusOr<double> given = metadata.GetFloat(key, value);
    if ((given.ok() && *given == value) || (name == "penalty_last_n" && !penalizes)) continue;
    return Unimplemented("{} is not supported", key);
  }
  return OkStatus();
}

StatusOr<SamplingFields> FillFromModel(const SamplingFields& given, const Metadata& metadata) {
  SamplingFields own;
  Status status;
  ForEachField([&]<typename T>(auto /*name*/, std::string_view short_key, auto field,
                               T SamplingParams::* /*param*/) {
    const std::string key = fmt::format("{}{}", kModelKeys, short_key);
    if (given.*field || short_key.empty() || metadata.Find(key) == nullptr) return;
    const StatusOr<double> value = metadata.GetFloat(key);
    status.Update(value.status());
    if (!value.ok()) return;
    // A top_k of 0 or less keeps all tokens.
    const double least = std::is_integral_v<T> ? 0 : std::numeric_limits<T>::lowest();
    own.*field = static_cast<T>(std::fmin(std::fmax(*value, least), std::numeric_limits<T>::max()));
  });
  RW_RETURN_IF_ERROR(status);
  RW_RETURN_IF_ERROR(RefuseOtherSamplers(metadata, own.repetition_penalty.value_or(1) != 1));
  RW_RETURN_IF_ERROR(ValidateSampling(own.Params(), /*vocab_size=*/0));
  return given.Or(own);
}

}  // namespace

SamplingFields SamplingFields::Or(const SamplingFields& defaults) const {
  SamplingFields filled = *this;
  ForEachField([&](auto /*name*/, auto /*key*/, auto field, auto /*param*/) {
    if (!(filled.*field)) filled.*field = defaults.*field;
  });
  return filled;
}

SamplingParams SamplingFields::Params() const {
  SamplingParams params{.logit_bias = logit_bias};
  ForEachField([&](auto /*name*/, auto /*key*/, auto field, auto param) {
    params.*param = (this->*field).value_or(params.*param);
  });
  return params;
}

std::string SamplingFields::ToString() const {
  const SamplingParams params = Params();
  std::vector<std::string> pairs;
  ForEachField([&](auto name, auto /*key*/, auto /*field*/, auto param) {
    if (params.*param == SamplingParams().*param) return;
    pairs.push_back(fmt::format("{}={}", name, params.*param));
  });
  return fmt::format("{}", fmt::join(pairs, ","));
}

StatusOr<SamplingDefaults> ParseSamplingDefaults(const std::vector<std::string>& words) {
  SamplingDefaults defaults;
  for (size_t i = 0; i < words.size(); ++i) {
    std::string name = words[i];
    std::ranges::replace(name, '-', '_');
    if (name == "none" || name == "model") {
      defaults.from_model = name == "model";
      continue;
    }
    bool read = false;
    std::vector<std::string_view> names;
    ForEachField([&](std::string_view known, auto /*key*/, auto field, auto /*param*/) {
      names.push_back(known);
      if (name == known && ++i < words.size()) read = ReadField(words[i], defaults.fields.*field);
    });
    if (!read) {
      return InvalidArgument("each entry must be model, none, or NAME=NUMBER for one of {}",
                             fmt::join(names, ", "));
    }
  }
  RW_RETURN_IF_ERROR(ValidateSampling(defaults.fields.Params(), /*vocab_size=*/0));
  return defaults;
}

StatusOr<SamplingFields> ResolveSamplingDefaults(const SamplingDefaults& defaults,
                                                 const Metadata& metadata) {
  if (!defaults.from_model) return defaults.fields;
  StatusOr<SamplingFields> filled = FillFromModel(defaults.fields, metadata);
  if (filled.ok()) return filled;
  return FailedPrecondition(
      "the model's sampling defaults cannot be followed: {}; --sampling-defaults none leaves them "
      "out",
      Message(filled.status()));
}

}  // namespace ropewalk
