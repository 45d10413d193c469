#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "runtime/text/grammar/matcher.h"
#include "runtime/text/tools/answer_grammar.h"
#include "tests/runtime/text/small_vocabulary.h"

namespace ropewalk::grammar {

inline std::shared_ptr<const TokenIndex> IndexOf(const std::vector<std::string>& pieces) {
  const auto tokenizer = Tokenizer::FromMetadata(SmallVocabulary(pieces)).value();
  return std::make_shared<TokenIndex>(*tokenizer, tokenizer->vocab_size());
}

inline AnswerSpec SchemaSpec(std::string schema) {
  return {{OutputFormat::Kind::kJsonSchema, std::move(schema)}};
}

// Tells which whole texts a spec allows. The spec must compile.
class Recognizer {
 public:
  explicit Recognizer(const AnswerSpec& spec)
      : grammar_(std::make_shared<CompiledGrammar>(CompileAnswer(spec).value(), Bytes())) {}

  bool operator()(std::string_view text) const {
    Matcher matcher = Matcher::Start(grammar_).value();
    return matcher.Advance(text).value() && matcher.accepts();
  }

 private:
  static std::shared_ptr<const TokenIndex> Bytes() {
    static const std::shared_ptr<const TokenIndex> index = IndexOf({});
    return index;
  }

  std::shared_ptr<CompiledGrammar> grammar_;
};

}  // namespace ropewalk::grammar
