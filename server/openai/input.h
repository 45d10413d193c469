// Reads what OpenAI's requests give a model. Errors are left in the document.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/json.h"
#include "server/api/embedding_request.h"
#include "server/api/generation_request.h"

namespace ropewalk::server::openai {

// What the client calls one of the functions that the model is offered.
struct ToolOrigin {
  enum class Form { kFunction, kCustom, kSearch };

  Form form = Form::kFunction;
  std::string name;
  std::string space;  // its namespace, if any
};
using ToolOrigins = std::map<std::string, ToolOrigin>;

// A custom tool takes free text, which the model gives as this one argument.
inline constexpr std::string_view kCustomInput = "input";

// Each gives the request the chat and the tools of a body.
void ReadChatInput(JsonView body, api::GenerationRequest& request);
ToolOrigins ReadResponsesInput(JsonView body, api::GenerationRequest& request);

// One input or a list of them, as completions and embeddings take.
std::vector<api::TextOrTokens> ReadInputs(JsonView inputs, size_t max_inputs);

void ReadVerbosity(JsonView verbosity, api::GenerationRequest& request);

}  // namespace ropewalk::server::openai
