// How tokens are chosen, and the table from which every protocol and the command line read it.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace ropewalk {

using TokenId = int32_t;

// Applied in this order: bias, penalties, temperature, top-k, top-p, min-p.
struct SamplingParams {
  float temperature = 1;                              // 0 is greedy
  int top_k = 0;                                      // 0 keeps all
  float top_p = 1;                                    // above 0, at most 1
  float min_p = 0;                                    // 0 to 1
  float repetition_penalty = 1;                       // above 0; counts the prompt and the output
  float presence_penalty = 0;                         // -2 to 2; counts the output
  float frequency_penalty = 0;                        // -2 to 2; counts the output
  std::vector<std::pair<TokenId, float>> logit_bias;  // by token; -100 to 100
  std::vector<TokenId> suppressed;  // never chosen, whatever their bias, while any other is allowed
  uint64_t seed = 0;
  uint32_t choice = 0;  // which of a request's n samples this is

  bool HasPenalties() const {
    return repetition_penalty != 1 || presence_penalty != 0 || frequency_penalty != 0;
  }
};

struct SamplingField {
  bool is_whole() const { return std::holds_alternative<int SamplingParams::*>(param); }

  // In the API's Sampling, in JSON and KServe, in generation_config.json, and with dashes a flag.
  std::string_view name;
  std::variant<float SamplingParams::*, int SamplingParams::*> param;
  std::string_view model_key;  // a GGUF's, or empty if a model has no say
  std::string_view help;
};

// Their order is part of a fingerprint.
inline constexpr SamplingField kSamplingFields[] = {
    {"temperature", &SamplingParams::temperature, "general.sampling.temp",
     "0 is greedy (default, here and below: the model's own)"},
    {"top_k", &SamplingParams::top_k, "general.sampling.top_k",
     "Keep this many of the likeliest tokens; 0 keeps all"},
    {"top_p", &SamplingParams::top_p, "general.sampling.top_p",
     "Keep the likeliest tokens that add up to this probability"},
    {"min_p", &SamplingParams::min_p, "general.sampling.min_p",
     "Drop tokens below this share of the likeliest one's probability"},
    {"repetition_penalty", &SamplingParams::repetition_penalty, "general.sampling.penalty_repeat",
     "Above 1 discourages any token seen so far"},
    {"presence_penalty", &SamplingParams::presence_penalty, "",
     "Taken from the logit of a token in the output"},
    {"frequency_penalty", &SamplingParams::frequency_penalty, "",
     "The same, for each time that it is there"},
};

// Null if there is none of that name.
constexpr const SamplingField* FindSamplingField(std::string_view name) {
  for (const SamplingField& field : kSamplingFields) {
    if (field.name == name) return &field;
  }
  return nullptr;
}

}  // namespace ropewalk
