#include "client/cpp/cli/output.h"

#include <absl/strings/escaping.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <nlohmann/json.hpp>

namespace ropewalk::cli {
namespace {

using Json = nlohmann::ordered_json;
using Logprobs = google::protobuf::RepeatedPtrField<v1::TokenLogprob>;

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

// A token's bytes in quotes. They are escaped unless they are whole characters.
std::string Quoted(const std::string& bytes) {
  try {
    return Json(bytes).dump();
  } catch (const Json::type_error&) {
    return '"' + absl::CHexEscape(bytes) + '"';
  }
}

Json TokenJson(int32_t id, const std::string& bytes) {
  return {{"token_id", id},
          {"text", bytes},
          {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
}

Json Numbers(const Logprobs& entries) {
  Json numbers = Json::array();
  for (const v1::TokenLogprob& entry : entries) numbers.push_back(entry.logprob());
  return numbers;
}

Json Details(const Logprobs& entries) {
  Json details = Json::array();
  for (const v1::TokenLogprob& entry : entries) {
    Json json = TokenJson(entry.token_id(), entry.token_bytes());
    json["logprob"] = entry.logprob();
    if (!entry.top().empty()) json["top"] = Details(entry.top());
    details.push_back(std::move(json));
  }
  return details;
}

const char* ReasonName(v1::FinishReason reason) {
  if (reason == v1::FINISH_REASON_TOOL_CALLS) return "tool_calls";
  return reason == v1::FINISH_REASON_STOP ? "stop" : "length";
}

Json ChoiceJson(const v1::Choice& choice) {
  Json calls = Json::array();
  for (const v1::ToolCall& call : choice.tool_calls()) {
    calls.push_back(
        {{"id", call.id()}, {"name", call.name()}, {"arguments_json", call.arguments_json()}});
  }
  return {{"text", choice.text()},
          {"reasoning", choice.reasoning()},
          {"tool_calls", calls},
          {"token_ids", choice.token_ids()},
          {"logprobs", Numbers(choice.logprobs())},
          {"token_logprobs", Details(choice.logprobs())},
          {"finish_reason", ReasonName(choice.finish_reason())},
          {"stop_string", choice.stop_string().empty() ? Json() : Json(choice.stop_string())}};
}

}  // namespace

std::string WithoutControls(std::string_view text) {
  std::string kept;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    if (byte == 0xC2 && i + 1 < text.size() && static_cast<uint8_t>(text[i + 1]) < 0xA0) {
      ++i;  // U+0080 to U+009F
    } else if ((byte >= 0x20 && byte != 0x7F) || byte == '\n' || byte == '\t') {
      kept += text[i];
    }
  }
  return kept;
}

Status Print(std::string_view text) {
  static const bool terminal = isatty(STDOUT_FILENO) != 0;
  const std::string shown = terminal ? WithoutControls(text) : std::string(text);
  if (std::fwrite(shown.data(), 1, shown.size(), stdout) != shown.size() ||
      std::fflush(stdout) != 0) {
    return DataLoss("cannot write to standard output: {}", std::strerror(errno));
  }
  return OkStatus();
}

std::string AfterText(const v1::Choice& choice) {
  std::string lines = choice.text().empty() && !choice.tool_calls().empty() ? "" : "\n";
  for (const v1::ToolCall& call : choice.tool_calls()) {
    lines += fmt::format("{}({})\n", call.name(), call.arguments_json());
  }
  return lines;
}

std::string ToJson(const v1::GenerateResponse& response) {
  Json json = response.choices().empty() ? Json::object() : ChoiceJson(response.choices(0));
  json["usage"] = {{"prompt_tokens", response.usage().prompt_tokens()},
                   {"completion_tokens", response.usage().completion_tokens()},
                   {"cached_tokens", response.usage().cached_tokens()},
                   {"dropped_tokens", response.usage().dropped_tokens()},
                   {"reasoning_tokens", response.usage().reasoning_tokens()}};
  json["seed"] = response.seed();
  json["fingerprint"] = response.fingerprint();
  json["model"] = response.model();
  json["warnings"] = std::vector(response.warnings().begin(), response.warnings().end());
  json["prompt_logprobs"] = Numbers(response.prompt_logprobs());
  json["prompt_token_logprobs"] = Details(response.prompt_logprobs());
  json["choices"] = Json::array();
  for (const v1::Choice& choice : response.choices()) json["choices"].push_back(ChoiceJson(choice));
  return Dump(json);
}

std::string ToJson(const v1::TokenizeResponse& response) {
  Json tokens = Json::array();
  for (int i = 0; i < std::min(response.token_ids_size(), response.token_bytes_size()); ++i) {
    tokens.push_back(TokenJson(response.token_ids(i), response.token_bytes(i)));
  }
  return Dump({{"token_ids", response.token_ids()}, {"tokens", tokens}});
}

std::string LogprobTable(const Logprobs& entries) {
  std::string table;
  for (const v1::TokenLogprob& entry : entries) {
    table += fmt::format("{:>7} {:>9.4f}  {}", entry.token_id(), entry.logprob(),
                         Quoted(entry.token_bytes()));
    for (const v1::TokenLogprob& top : entry.top()) {
      table += fmt::format(" | {} {:.4f}", Quoted(top.token_bytes()), top.logprob());
    }
    table += '\n';
  }
  return table;
}

std::string TokenTable(const v1::TokenizeResponse& response) {
  std::string table;
  for (int i = 0; i < std::min(response.token_ids_size(), response.token_bytes_size()); ++i) {
    table += fmt::format("{:>7}  {}\n", response.token_ids(i), Quoted(response.token_bytes(i)));
  }
  return table;
}

}  // namespace ropewalk::cli
