// The parts of a request that the APIs share. Errors are left in the document.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/embedding/embedding_request.h"
#include "server/generation/generation_request.h"
#include "server/http/json.h"
#include "server/http/json_text.h"

namespace ropewalk::http {

// The model, sampling, stops, and the extra fields of vLLM and llama-server.
GenerationRequest ReadCommonFields(Json body);
// Fails if the field is given, unless as JSON text it is `harmless`, or one of several "a|b".
void RefuseField(Json field, std::string_view harmless = "null");

// -1 is no limit.
std::optional<int> ReadTokenLimit(Json limit);
// One string or a list.
std::vector<std::string> ReadStrings(Json strings, size_t max_items);
std::vector<TokenId> ReadTokenIds(Json ids, size_t max_items);

// One input or a list of them, as completions and embeddings take.
std::vector<TextOrTokens> ReadInputs(Json inputs, size_t max_inputs);

// An object whose "type" is text, json_object or json_schema.
void ReadOutputFormat(Json format, GenerationRequest& request);

// One message of a conversation.
struct Turn {
  std::string role;
  std::string text;
  std::string reasoning;
  std::string name;
  std::string tool_call_id;
  std::vector<JsonText> tool_calls;

  void AddCall(Json id, const std::string& function_name, const JsonText& arguments);
};

// Puts a newline between the two, if neither is empty.
void AppendPart(const std::string& part, std::string& text);
std::string ReadTextPart(Json part);
// A string, or a list of text parts.
std::string ReadText(Json content);
// "developer" is "system".
std::string ReadRole(Json role);

// The turns, with the fields of `body` that steer the template.
ChatPrompt MakeChat(const std::vector<Turn>& turns, Json body);
// OpenAI's reasoning effort and verbosity.
void ReadEffort(Json effort, ChatPrompt& chat);
void ReadVerbosity(Json verbosity, GenerationRequest& request);

}  // namespace ropewalk::http
