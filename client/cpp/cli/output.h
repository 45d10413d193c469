// How the commands show a server's replies.
#pragma once

#include <string>
#include <string_view>

#include "base/status.h"
#include "ropewalk/v1/generation.pb.h"

namespace ropewalk::cli {

// Writes to standard output at once. A terminal gets the text through WithoutControls().
Status Print(std::string_view text);

// Drops the control characters other than newline and tab, so that a model cannot drive a terminal.
std::string WithoutControls(std::string_view text);

// The end of the text's line, and then a line for each tool call.
std::string AfterText(const v1::Choice& choice);

// One line of JSON each.
std::string ToJson(const v1::GenerateResponse& response);
std::string ToJson(const v1::TokenizeResponse& response);

// A line for each token.
std::string LogprobTable(const google::protobuf::RepeatedPtrField<v1::TokenLogprob>& entries);
std::string TokenTable(const v1::TokenizeResponse& response);

}  // namespace ropewalk::cli
