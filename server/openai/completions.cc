// POST /v1/completions
#include <algorithm>
#include <map>
#include <random>
#include <utility>

#include "base/utf8.h"
#include "server/access/limits.h"
#include "server/api/request_plan.h"
#include "server/openai/completion_writer.h"
#include "server/openai/input.h"
#include "server/openai/routes.h"
#include "server/rest/request_fields.h"

namespace ropewalk::server::openai {
namespace {

constexpr int kDefaultMaxTokens = 16;

size_t CountCharacters(std::string_view bytes) {
  return std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
}

// These are keys of an object, so tokens that are not whole characters must stay apart.
std::string Spelling(std::string_view bytes) {
  if (ValidateUtf8(bytes, "").ok()) return std::string(bytes);
  std::string spelling = "bytes:";
  for (const char byte : bytes) spelling += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return spelling;
}

class TextWriter final : public CompletionWriter {
 public:
  explicit TextWriter(JsonView body)
      : CompletionWriter(body, {"cmpl-", "text_completion", "text_completion"}),
        echoes_(body["echo"].Bool().value_or(false)),
        with_logprobs_(body["logprobs"].given()) {}

  bool needs_model() const override { return echoes_; }

  Status Prepare(const registry::ServedModel& model, api::GenerationRequest& request) override {
    RW_ASSIGN_OR_RETURN(std::vector<TokenId> ids, api::EncodePrompt(model, request.prompt));
    Echo& echo = prompts_.emplace_back();
    if (const auto* text = std::get_if<std::string>(&request.prompt)) {
      echo.text = *text;
    } else {
      RW_ASSIGN_OR_RETURN(echo.text, api::DecodeTokens(model, ids, {.skip_special = false}));
    }
    const size_t entries = with_logprobs_ ? ids.size() * (request.top_logprobs + 1) : 0;
    const size_t bytes = echo.text.size() + entries * rest::kLogprobBytes;
    if (request.n > 1 && bytes > access::kMaxWholeAnswerBytes / request.n) {
      return InvalidArgument("echo would repeat over {} MiB; lower n",
                             access::kMaxWholeAnswerBytes >> 20);
    }
    if (!ids.empty()) {
      echo.tokens.push_back({ids[0], std::string(model.tokenizer->TokenBytes(ids[0]))});
    }
    request.prompt = std::move(ids);
    return OkStatus();
  }

 private:
  struct Echo {
    std::string text;
    std::vector<api::SpelledLogprob> tokens;  // the first has no log-probability
  };

  struct Columns {
    std::vector<JsonText> tokens, logprobs, tops, offsets;

    void Add(const api::SpelledLogprob& token, size_t offset, bool scored) {
      tokens.emplace_back(Spelling(token.bytes));
      logprobs.push_back(NullUnless(scored, Finite(token.logprob)));
      tops.push_back(NullUnless(scored, Likeliest(token)));
      offsets.emplace_back(offset);
    }
  };

  // The chosen token is always among them.
  static JsonText Likeliest(const api::SpelledLogprob& token) {
    std::vector<std::string> keys;
    keys.reserve(token.top.size() + 1);
    std::vector<rest::JsonMember> members;
    const auto add = [&](const api::SpelledLogprob& entry) {
      std::string key = Spelling(entry.bytes);
      if (std::ranges::find(keys, key) != keys.end()) return;
      members.emplace_back(keys.emplace_back(std::move(key)), Finite(entry.logprob));
    };
    std::ranges::for_each(token.top, add);
    add(token);
    return Object(members);
  }

  // A tokenizer may add a BOS or a space that the text lacks, and those take no room in it.
  static void AddEcho(const Echo& echo, Columns& columns) {
    std::string_view rest = echo.text;
    size_t offset = 0;
    for (const api::SpelledLogprob& token : echo.tokens) {
      columns.Add(token, offset, /*scored=*/&token != echo.tokens.data());
      std::string_view bytes = token.bytes;
      if (bytes.starts_with(' ') && !rest.starts_with(bytes)) bytes.remove_prefix(1);
      if (!rest.starts_with(bytes)) continue;
      rest.remove_prefix(bytes.size());
      offset += CountCharacters(bytes);
    }
  }

  void AddPromptLogprobs(size_t prompt, const std::vector<api::SpelledLogprob>& more) override {
    if (!echoes_) return;
    prompts_[prompt].tokens.insert(prompts_[prompt].tokens.end(), more.begin(), more.end());
  }

  JsonText ChoiceMembers(size_t prompt, size_t index, const api::ChoicePiece& piece,
                         bool /*streamed*/) override {
    const auto [place, first] = offsets_.emplace(index, 0);
    size_t& offset = place->second;
    std::string text;
    Columns columns;
    if (first && echoes_) {
      text = prompts_[prompt].text;
      offset = CountCharacters(text);
      if (with_logprobs_) AddEcho(prompts_[prompt], columns);
    }
    for (const api::SpelledLogprob& token : piece.logprobs) {
      columns.Add(token, offset, /*scored=*/true);
      offset += CountCharacters(token.bytes);
    }
    return Object(
        {{"text", text + piece.text},
         {"logprobs", NullUnless(with_logprobs_, Object({{"tokens", columns.tokens},
                                                         {"token_logprobs", columns.logprobs},
                                                         {"top_logprobs", columns.tops},
                                                         {"text_offset", columns.offsets}}))}});
  }

  const bool echoes_;
  const bool with_logprobs_;
  std::vector<Echo> prompts_;
  std::map<size_t, size_t> offsets_;  // for each choice that has begun, its characters so far
};

}  // namespace

rest::GenerationCall ParseCompletion(JsonView body) {
  api::GenerationRequest common = rest::ReadCommonFields(body);
  const JsonView limit = body["max_tokens"].Or(body["n_predict"]);
  common.max_tokens = limit.given() ? rest::ReadTokenLimit(limit) : kDefaultMaxTokens;
  common.n = body["n"].Int().value_or(1);
  common.logprobs = body["logprobs"].given();
  common.top_logprobs = body["logprobs"].Int().value_or(0);
  common.prompt_logprobs = common.logprobs && body["echo"].Bool().value_or(false);
  rest::ReadOutputFormat(body["response_format"], common);
  rest::RefuseField(body["suffix"], "\"\"");
  rest::RefuseField(body["add_special_tokens"], "true");
  if (body["best_of"].Int() > common.n) body["best_of"].Fail("above n is not supported");

  std::vector<api::TextOrTokens> prompts = ReadInputs(body["prompt"], access::kMaxChoices);
  if (prompts.size() > 1) {
    if (std::ssize(prompts) * common.n > access::kMaxChoices) {
      body["n"].Fail(fmt::format("times the number of prompts is over {}", access::kMaxChoices));
    }
    // Each prompt gets a copy of the other fields.
    if (common.SettingsBytes() * prompts.size() > access::kMaxWholeAnswerBytes) {
      body["prompt"].Fail("has too many entries for settings of this size");
      return {};
    }
    if (!common.resume_token_ids.empty()) {
      body["resume_token_ids"].Fail("needs a single prompt");
      return {};
    }
    // The answer has room for one seed.
    if (!common.seed) common.seed = std::random_device()();
  }

  rest::GenerationCall call{.stream = body["stream"].Bool().value_or(false),
                            .writer = std::make_unique<TextWriter>(body)};
  for (api::TextOrTokens& prompt : prompts) {
    std::visit([&](auto& input) { call.requests.emplace_back(common).prompt = std::move(input); },
               prompt);
  }
  return call;
}

}  // namespace ropewalk::server::openai
