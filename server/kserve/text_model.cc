#include "server/kserve/text_model.h"

#include <algorithm>
#include <array>
#include <utility>

#include "server/core/limits.h"
#include "server/kserve/tensors.h"
#include "server/kserve/text_settings.h"

namespace ropewalk::kserve {
namespace {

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

Status TextAnswer::Add(const GenerationEvent& event) {
  if (event.header) {
    header_ = *event.header;
    bytes_ = echo_.size() * choice_count_;
  }
  for (const ChoicePiece& piece : event.choices) bytes_ += piece.text.size();
  if (bytes_ > kMaxWholeAnswerBytes) {
    return ResourceExhausted("the answer is over {} MiB; stream it, and leave the input out",
                             kMaxWholeAnswerBytes >> 20);
  }
  if (event.header) choices_.assign(choice_count_, {echo_});
  for (const ChoicePiece& piece : event.choices) {
    Choice& choice = choices_[piece.index];
    choice.text += piece.text;
    choice.tokens += piece.token_ids.size();
    tokens_ += static_cast<int>(piece.token_ids.size());
    if (piece.finish_reason) {
      choice.finish_reason = piece.finish_reason == FinishReason::kLength ? "length" : "stop";
    }
  }
  return OkStatus();
}

bool TextAnswer::has_news() const {
  return std::ranges::any_of(choices_, [](const Choice& choice) { return choice.tokens > 0; });
}

void TextAnswer::Flush(inference::ModelInferResponse& response) {
  std::array<std::string, std::size(kOutputs)> data;
  for (Choice& choice : choices_) {
    AppendString(std::exchange(choice.text, {}), data[kText]);
    AppendString(choice.finish_reason, data[kFinishReason]);
    AppendCount(std::exchange(choice.tokens, 0), data[kOutputTokens]);
  }
  AppendCount(header_.prompt_tokens, data[kInputTokens]);
  bytes_ = 0;

  for (const size_t output : outputs_) {
    const int64_t size = output == kInputTokens ? 1 : std::ssize(choices_);
    AddOutput(response, kOutputs[output].name, kOutputs[output].datatype, {&size, 1},
              std::move(data[output]));
  }
  response.set_model_name(header_.model);
  (*response.mutable_parameters())["seed"].set_uint64_param(header_.seed);
  (*response.mutable_parameters())["fingerprint"].set_string_param(header_.fingerprint);
}

}  // namespace ropewalk::kserve
