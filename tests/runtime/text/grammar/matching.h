#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "runtime/text/chat/answer_grammar.h"
#include "runtime/text/grammar/matcher.h"
#include "tests/runtime/text/tokenizer/small_vocabulary.h"

namespace ropewalk::grammar {

inline std::shared_ptr<const TokenIndex> IndexOf(const std::vector<std::string>& pieces) {
  const auto tokenizer = text::Tokenizer::FromMetadata(text::SmallVocabulary(pieces)).value();
  return std::make_shared<TokenIndex>(*tokenizer, tokenizer->vocab_size());
}

inline chat::AnswerSpec SchemaSpec(std::string schema) {
  return {{OutputFormat::Kind::kJsonSchema, std::move(schema)}};
}

// One call of a tool with these parameters, as CallWith writes it.
inline chat::AnswerSpec ToolSpec(std::string parameters, bool strict) {
  chat::AnswerSpec spec{.tools = {{"f", std::move(parameters), strict}},
                        .tool_choice = {chat::ToolChoice::Mode::kNamed, "f"}};
  chat::ChooseOpeners(spec);
  return spec;
}

inline std::string CallWith(std::string_view arguments) {
  return fmt::format(R"(<tool_call>{{"name": "f", "arguments": {}}}</tool_call>)", arguments);
}

// Tells which whole texts a spec allows. The spec must compile.
class Recognizer {
 public:
  explicit Recognizer(const chat::AnswerSpec& spec)
      : Recognizer(chat::CompileAnswer(spec).value()) {}
  explicit Recognizer(Grammar grammar)
      : grammar_(std::make_shared<CompiledGrammar>(std::move(grammar), Bytes())) {}

  bool operator()(std::string_view text) const {
    Matcher matcher = Matcher::Start(grammar_).value();
    // In pieces, as tokens come, since the limit on work is for each.
    for (; !text.empty(); text.remove_prefix(std::min<size_t>(text.size(), 16))) {
      if (!matcher.Advance(text.substr(0, 16)).value()) return false;
    }
    return matcher.accepts();
  }

 private:
  static std::shared_ptr<const TokenIndex> Bytes() {
    static const std::shared_ptr<const TokenIndex> index = IndexOf({});
    return index;
  }

  std::shared_ptr<CompiledGrammar> grammar_;
};

}  // namespace ropewalk::grammar
