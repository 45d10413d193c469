// Reads what OpenAI's requests give a model. Errors are left in the document.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/json.h"
#include "server/api/embedding_request.h"
#include "server/api/generation_request.h"

namespace ropewalk::http {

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
void ReadChatInput(JsonView body, GenerationRequest& request);
ToolOrigins ReadResponsesInput(JsonView body, GenerationRequest& request);

// One input or a list of them, as completions and embeddings take.
std::vector<TextOrTokens> ReadInputs(JsonView inputs, size_t max_inputs);

void ReadVerbosity(JsonView verbosity, GenerationRequest& request);

}  // namespace ropewalk::http
