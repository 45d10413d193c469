// The flags that fill in a GenerateRequest. The server checks their ranges.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/command_line.h"
#include "base/sampling_params.h"
#include "ropewalk/v1/generation.pb.h"

namespace ropewalk::cli {

// How a conversation starts.
struct ChatFlags {
  void AddTo(std::vector<Option>& options);
  bool given() const {
    return system || !template_variables.empty() || tools || tool_choice || no_thinking ||
           thinking_budget;
  }
  StatusOr<v1::Chat> Start() const;

  std::optional<std::string> system;
  std::string template_variables;
  std::optional<std::string> tools;
  std::optional<std::string> tool_choice;
  bool no_thinking = false;
  std::optional<int> thinking_budget;
};

void AddMessage(v1::Chat& chat, const std::string& role, const std::string& content);

struct FormatFlags {
  void AddTo(std::vector<Option>& options);
  Status Fill(v1::OutputFormat& format) const;

  bool json_object = false;
  std::optional<std::string> json_schema;
  bool no_strict = false;
  std::optional<std::string> regex;
  std::vector<std::string> one_of;
};

struct SamplingFlags {
  void AddTo(std::vector<Option>& options);

  // A request with everything but its model and input.
  StatusOr<v1::GenerateRequest> MakeRequest() const;

  std::optional<int> max_tokens;
  // One for each of kSamplingFields.
  std::array<std::variant<std::optional<double>, std::optional<int>>, std::size(kSamplingFields)>
      fields;
  std::vector<std::string> logit_bias;
  std::optional<uint64_t> seed;
  std::vector<std::string> stop;
  std::vector<std::string> stop_token_ids;
  bool ignore_eos = false;
  FormatFlags format;
  bool context_shift = false;
  std::optional<int> keep;
  std::string cache_salt;
};

}  // namespace ropewalk::cli
