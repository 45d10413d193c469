#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/engine/request.h"
#include "runtime/engine/token_constraint.h"
#include "runtime/text/chat/answer_syntax.h"
#include "runtime/text/grammar/matcher.h"

namespace ropewalk {

// What all the choices of a request go by, besides their grammar.
struct AnswerRules {
  AnswerSyntax syntax;
  // The special tokens that are the syntax's tags. Others have no text, and no grammar allows them.
  std::map<TokenId, std::string> tag_tokens;
  std::vector<TokenId> end_tokens;   // the model's, which are allowed nowhere else than at an end
  std::vector<TokenId> stop_tokens;  // those that end this output
  std::optional<int> reasoning_budget;
  std::vector<TokenId> closing_tokens;  // spell the tag that ends the reasoning
};

// Keeps an output to a grammar, and closes its reasoning when the budget is spent.
StatusOr<std::shared_ptr<const TokenConstraint>> MakeConstraint(
    std::shared_ptr<grammar::CompiledGrammar> grammar, std::shared_ptr<const AnswerRules> rules);

}  // namespace ropewalk
