// The parts of a request that the APIs share. Errors are left in the document.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "server/api/generation_request.h"

namespace ropewalk::server::rest {

inline constexpr size_t kMaxInputTokens = size_t{1} << 20;

// The model, sampling, stops, and the extra fields of vLLM and llama-server.
api::GenerationRequest ReadCommonFields(JsonView body);
// Fails if the field is given, unless as JSON text it is `harmless`, or one of several "a|b".
void RefuseField(JsonView field, std::string_view harmless = "null");

// -1 is no limit.
std::optional<int> ReadTokenLimit(JsonView limit);
// One string or a list.
std::vector<std::string> ReadStrings(JsonView strings, size_t max_items);
std::vector<TokenId> ReadTokenIds(JsonView ids, size_t max_items);

// An object whose "type" is text, json_object or json_schema.
void ReadOutputFormat(JsonView format, api::GenerationRequest& request);

inline constexpr char kBetweenParts[] = "\n";
// Puts that between the two, if neither is empty.
void AppendPart(const std::string& part, std::string& text);

// A string, or a part of a message in any of the APIs' forms.
chat::Content ReadPart(JsonView part);
// A string, or a list of parts.
chat::Content ReadContent(JsonView content);

// The turns, with the fields of `body` that steer the template.
api::ChatPrompt MakeChat(std::vector<chat::ChatMessage> turns, JsonView body);
}  // namespace ropewalk::server::rest
