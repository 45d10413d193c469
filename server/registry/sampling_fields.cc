#include "server/registry/sampling_fields.h"

#include <absl/strings/numbers.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cfloat>
#include <climits>
#include <cmath>
#include <type_traits>

#include "runtime/engine/validate.h"
#include "runtime/formats/hf_side_files.h"
#include "server/access/limits.h"

namespace ropewalk::server::registry {
namespace {

std::optional<double> ReadField(const SamplingField& field, const std::string& text) {
  if (int whole = 0; field.is_whole() && absl::SimpleAtoi(text, &whole)) return whole;
  if (float value = 0; !field.is_whole() && absl::SimpleAtof(text, &value)) return value;
  return std::nullopt;
}

// Rules of transformers' and settings of llama.cpp's samplers that we lack.
Status RefuseOtherSamplers(const formats::Metadata& metadata, bool penalizes) {
  RW_ASSIGN_OR_RETURN(const std::string rule, metadata.GetString(formats::kUnsupportedRuleKey, ""));
  if (!rule.empty()) return Unimplemented("{} is not supported", Excerpt(rule, 128));
  const std::pair<std::string_view, double> neutral[] = {
      {"mirostat", 0}, {"xtc_probability", 0}, {"penalty_last_n", -1}, {"sequence", 0}};
  for (const auto& [name, value] : neutral) {
    const std::string key = fmt::format("general.sampling.{}", name);
    const StatusOr<double> given = metadata.GetFloat(key, value);
    if ((given.ok() && *given == value) || (name == "penalty_last_n" && !penalizes)) continue;
    return Unimplemented("{} is not supported", key);
  }
  return OkStatus();
}

StatusOr<SamplingFields> FillFromModel(const SamplingFields& given,
                                       const formats::Metadata& metadata) {
  SamplingFields own;
  for (const SamplingField& field : kSamplingFields) {
    const std::string_view key = field.model_key;
    if (given[field.name] || key.empty() || metadata.Find(key) == nullptr) continue;
    RW_ASSIGN_OR_RETURN(const double value, metadata.GetFloat(key));
    // A top_k of 0 or less keeps all tokens.
    own[field.name] = field.is_whole()
                          ? std::trunc(std::fmin(std::fmax(value, 0), INT_MAX))
                          : static_cast<float>(std::fmin(std::fmax(value, -FLT_MAX), FLT_MAX));
  }
  RW_RETURN_IF_ERROR(RefuseOtherSamplers(metadata, own["repetition_penalty"].value_or(1) != 1));
  RW_RETURN_IF_ERROR(engine::ValidateSampling(own.Params(), /*vocab_size=*/0));
  return given.Or(own);
}

}  // namespace

SamplingFields SamplingFields::Or(const SamplingFields& defaults) const {
  SamplingFields filled = *this;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!values[i]) filled.values[i] = defaults.values[i];
  }
  return filled;
}

SamplingParams SamplingFields::Params() const {
  SamplingParams params{.logit_bias = logit_bias};
  for (const SamplingField& field : kSamplingFields) {
    const std::optional<double> value = (*this)[field.name];
    if (value) std::visit([&](auto param) { params.*param = *value; }, field.param);
  }
  return params;
}

std::string SamplingFields::ToString() const {
  const SamplingParams params = Params();
  std::vector<std::string> pairs;
  for (const SamplingField& field : kSamplingFields) {
    const auto add = [&](auto param) {
      if (params.*param == SamplingParams().*param) return;
      pairs.push_back(fmt::format("{}={}", field.name, params.*param));
    };
    std::visit(add, field.param);
  }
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
    const SamplingField* field = FindSamplingField(name);
    const std::optional<double> value =
        field != nullptr && ++i < words.size() ? ReadField(*field, words[i]) : std::nullopt;
    if (!value) {
      std::vector<std::string_view> names;
      for (const SamplingField& known : kSamplingFields) names.push_back(known.name);
      return InvalidArgument("each entry must be model, none, or NAME=NUMBER for one of {}",
                             fmt::join(names, ", "));
    }
    defaults.fields[name] = value;
  }
  RW_RETURN_IF_ERROR(engine::ValidateSampling(defaults.fields.Params(), /*vocab_size=*/0));
  return defaults;
}

StatusOr<SamplingFields> ResolveSamplingDefaults(const SamplingDefaults& defaults,
                                                 const formats::Metadata& metadata) {
  if (!defaults.from_model) return defaults.fields;
  StatusOr<SamplingFields> filled = FillFromModel(defaults.fields, metadata);
  if (filled.ok()) return filled;
  return FailedPrecondition(
      "the model's sampling defaults cannot be followed: {}; --sampling-defaults none leaves them "
      "out",
      Message(filled.status()));
}

}  // namespace ropewalk::server::registry
