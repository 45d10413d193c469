#include "client/cpp/cli/generate_flags.h"

#include <absl/strings/numbers.h>

namespace ropewalk {

void ChatFlags::AddTo(std::vector<Option>& options) {
  options.insert(options.end(), {{"--system", &system, "The system message"},
                                 {"--template-variables", &template_variables,
                                  "A JSON object of further variables for the chat template"}});
}

v1::Chat ChatFlags::Start() const {
  v1::Chat chat;
  chat.set_template_variables_json(template_variables);
  if (system) AddMessage(chat, "system", *system);
  return chat;
}

void AddMessage(v1::Chat& chat, const std::string& role, const std::string& content) {
  v1::ChatMessage& message = *chat.add_messages();
  message.set_role(role);
  message.set_content(content);
}

void SamplingFlags::AddTo(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {{"--max-tokens", &max_tokens, "Most tokens to generate (default: until the model stops)"},
       {"--temperature", &temperature, "0 is greedy"},
       {"--top-k", &top_k, "Keep this many of the likeliest tokens; 0 keeps all"},
       {"--top-p", &top_p, "Keep the likeliest tokens that add up to this probability"},
       {"--min-p", &min_p, "Drop tokens below this share of the likeliest one's probability"},
       {"--repetition-penalty", &repetition_penalty, "Above 1 discourages any token seen so far"},
       {"--presence-penalty", &presence_penalty, "Taken from the logit of a token in the output"},
       {"--frequency-penalty", &frequency_penalty, "The same, for each time that it is there"},
       {"--logit-bias", &logit_bias, "ID=BIAS, added to that token's logit; may be repeated"},
       {"--seed", &seed, "The same seed gives the same answer (default: drawn by the server)"},
       {"--stop", &stop, "End before this text; may be repeated"},
       {"--stop-token-id", &stop_token_ids, "End at this token; may be repeated"},
       {"--ignore-eos", &ignore_eos, "Go on past the model's end tokens"}});
}

StatusOr<v1::GenerateRequest> SamplingFlags::MakeRequest() const {
  v1::GenerateRequest request;
  if (max_tokens) request.set_max_tokens(*max_tokens);
  request.set_ignore_eos(ignore_eos);
  for (const std::string& text : stop) request.add_stop(text);
  for (const std::string& text : stop_token_ids) {
    int32_t id = 0;
    if (!absl::SimpleAtoi(text, &id)) {
      return InvalidArgument("--stop-token-id is '{}'; expected a token id", text);
    }
    request.add_stop_token_ids(id);
  }

  v1::Sampling& sampling = *request.mutable_sampling();
  sampling.set_temperature(temperature);
  sampling.set_top_k(top_k);
  sampling.set_top_p(top_p);
  sampling.set_min_p(min_p);
  sampling.set_repetition_penalty(repetition_penalty);
  sampling.set_presence_penalty(presence_penalty);
  sampling.set_frequency_penalty(frequency_penalty);
  if (seed) sampling.set_seed(*seed);
  for (const std::string& text : logit_bias) {
    const size_t equals = text.find('=');
    int32_t id = 0;
    float bias = 0;
    if (equals == std::string::npos || !absl::SimpleAtoi(text.substr(0, equals), &id) ||
        !absl::SimpleAtof(text.substr(equals + 1), &bias)) {
      return InvalidArgument("--logit-bias is '{}'; expected ID=BIAS, such as 42=-5", text);
    }
    (*sampling.mutable_logit_bias())[id] = bias;
  }
  return request;
}

}  // namespace ropewalk
