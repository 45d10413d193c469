// How to sample, as a request, an operator or a model says it. What one leaves out, the next fills.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"
#include "runtime/engine/request.h"
#include "runtime/formats/metadata.h"

namespace ropewalk::server::registry {

struct SamplingFields {
  SamplingFields Or(const SamplingFields& defaults) const;
  // What is still left out does not change the model's distribution.
  SamplingParams Params() const;
  // Those that change it, in the form that ParseSamplingDefaults reads, without the biases.
  std::string ToString() const;

  // By the name of one of kSamplingFields. A value must fit its field's type.
  std::optional<double>& operator[](std::string_view name) {
    return values[FindSamplingField(name) - kSamplingFields];
  }
  std::optional<double> operator[](std::string_view name) const {
    return values[FindSamplingField(name) - kSamplingFields];
  }

  std::array<std::optional<double>, std::size(kSamplingFields)> values;
  std::vector<std::pair<TokenId, float>> logit_bias;  // sorted
};

// An operator's say.
struct SamplingDefaults {
  SamplingFields fields;
  bool from_model = true;  // whether the model's own fill the rest
};

// Reads words such as "none" or "model", and pairs of a field's name and its value.
StatusOr<SamplingDefaults> ParseSamplingDefaults(const std::vector<std::string>& words);

// Refuses those of the model's own that cannot be followed.
StatusOr<SamplingFields> ResolveSamplingDefaults(const SamplingDefaults& defaults,
                                                 const formats::Metadata& metadata);

}  // namespace ropewalk::server::registry
