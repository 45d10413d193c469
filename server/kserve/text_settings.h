// A text request's settings, which clients send as parameters, as inputs or as JSON.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "server/generation/generation_request.h"
#include "server/kserve/tensors.h"

namespace ropewalk::kserve {

struct TextSettings {
  GenerationRequest generation;
  bool stream = false;
  std::optional<bool> exclude_input_in_output;
  std::vector<std::string> further_outputs;  // NAME, for each return_NAME that is true
};

// An input wins over the JSON in sampling_parameters, and that over a parameter.
StatusOr<TextSettings> ReadTextSettings(const inference::ModelInferRequest& request,
                                        std::span<const Input> inputs);

}  // namespace ropewalk::kserve
