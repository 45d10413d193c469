#include "server/generation/answer_plan.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "runtime/text/tools/answer_grammar.h"
#include "server/generation/answer_constraint.h"
#include "server/generation/generation_support.h"

namespace ropewalk {
namespace {

// Without any that the model cannot produce.
StatusOr<std::vector<TokenId>> TokensOf(const ServedModel& model, std::string_view tag) {
  RW_ASSIGN_OR_RETURN(std::vector<TokenId> ids,
                      model.tokenizer->Encode(tag, {.add_special = false}));
  std::erase_if(ids, [&](TokenId id) { return id >= model.engine->info().vocab_size; });
  return ids;
}

Status FindTagTokens(const ServedModel& model, AnswerRules& rules) {
  for (const std::string_view tag : rules.syntax.Tags()) {
    RW_ASSIGN_OR_RETURN(const std::vector<TokenId> ids, TokensOf(model, tag));
    for (const TokenId id : ids) {
      const bool special = model.tokenizer->IsSpecial(id);
      if (special && model.tokenizer->TokenBytes(id) == tag) rules.tag_tokens[id] = tag;
    }
  }
  return OkStatus();
}

Status SetBudget(const ServedModel& model, int budget, AnswerRules& rules) {
  const Reasoning reasoning = rules.syntax.reasoning;
  if (reasoning != Reasoning::kOpen && reasoning != Reasoning::kMayOpen) return OkStatus();
  const std::string_view tag = rules.syntax.reasoning_tags.close;
  RW_ASSIGN_OR_RETURN(rules.closing_tokens, TokensOf(model, tag));
  if (!model.tokenizer->Decode(rules.closing_tokens, {.skip_special = false}).ends_with(tag)) {
    return FailedPrecondition("the model cannot write {}, so its thinking takes no budget", tag);
  }
  rules.reasoning_budget = budget;
  return OkStatus();
}

}  // namespace

Status PlanAnswer(const ServedModel& model, const GenerationRequest& request, EncodedChat chat,
                  RequestPlan& plan) {
  GenerationSupport& support = *model.generation;
  const auto* prompt = std::get_if<ChatPrompt>(&request.prompt);
  AnswerSpec spec{.format = request.output_format,
                  .tools = std::move(chat.tools),
                  .tool_choice = prompt != nullptr ? prompt->tool_choice : ToolChoice(),
                  .syntax = {.reasoning = chat.reasoning, .style = chat.dialect.style}};
  if (chat.dialect.reasoning) spec.syntax.reasoning_tags = *chat.dialect.reasoning;
  ChooseOpeners(spec);

  const auto rules = std::make_shared<AnswerRules>();
  plan.rules = rules;
  rules->syntax = spec.syntax;
  rules->end_tokens = model.end_tokens;
  rules->stop_tokens = plan.engine.stop_tokens;
  RW_RETURN_IF_ERROR(FindTagTokens(model, *rules));
  if (prompt != nullptr && prompt->thinking.budget_tokens) {
    RW_RETURN_IF_ERROR(SetBudget(model, *prompt->thinking.budget_tokens, *rules));
  }
  if (spec.format.kind == OutputFormat::Kind::kText && spec.tools.empty() &&
      !rules->reasoning_budget && chat.reasoning != Reasoning::kForbidden) {
    return OkStatus();
  }
  RW_ASSIGN_OR_RETURN(std::shared_ptr<grammar::CompiledGrammar> grammar,
                      support.grammars.Get(spec.Key(), [&spec] { return CompileAnswer(spec); }));
  plan.grammar = grammar;
  std::ranges::copy(grammar->warnings(), std::back_inserter(plan.warnings));
  RW_ASSIGN_OR_RETURN(plan.engine.constraint, MakeConstraint(std::move(grammar), rules));
  return OkStatus();
}

}  // namespace ropewalk
