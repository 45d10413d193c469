#include "server/api/request_plan.h"

#include <utility>

#include "runtime/text/chat/answer_parser.h"

namespace ropewalk::server::api {
namespace {

using grammar::SetToken;

constexpr size_t kMostForcedBytes = 64;

class AnswerConstraint final : public engine::TokenConstraint {
 public:
  AnswerConstraint(grammar::Matcher matcher, std::shared_ptr<const AnswerRules> rules)
      : matcher_(std::move(matcher)), rules_(std::move(rules)) {
    if (rules_->reasoning_budget) {
      reasoning_.emplace(std::shared_ptr<const chat::AnswerSyntax>(rules_, &rules_->syntax));
    }
  }

  Status FillMask(std::span<uint32_t> mask) override {
    if (OverBudget()) {
      // In the middle of a character the tag is not allowed, and waits for the character's end.
      RW_ASSIGN_OR_RETURN(const bool allowed, matcher_.Allows(Bytes(NextClosingToken())));
      if (allowed) {
        SetToken(mask, NextClosingToken());
        return OkStatus();
      }
    }
    RW_RETURN_IF_ERROR(matcher_.FillMask(mask));
    for (const auto& [token, tag] : rules_->tag_tokens) {
      RW_ASSIGN_OR_RETURN(const bool allowed, matcher_.Allows(tag));
      if (allowed) SetToken(mask, token);
    }
    for (const TokenId token : rules_->end_tokens) mask[token / 32] &= ~(1U << (token % 32));
    if (matcher_.accepts()) {
      for (const TokenId token : rules_->stop_tokens) SetToken(mask, token);
    }
    return OkStatus();
  }

  Status Accept(TokenId token) override {
    const std::string_view bytes = Bytes(token);
    RW_ASSIGN_OR_RETURN(const bool allowed, matcher_.Advance(bytes));
    if (!allowed || bytes.empty()) {
      return InvalidArgument("token {} does not fit the output's format or tools", token);
    }
    if (!reasoning_) return OkStatus();
    closed_ = OverBudget() && token == NextClosingToken() ? closed_ + 1 : 0;
    if (reasoning_->in_reasoning()) ++spent_;
    chat::AnswerParts unread;
    reasoning_->Push(bytes, unread);
    if (reasoning_->past_reasoning()) reasoning_.reset();
    return OkStatus();
  }

  // Where there is a stop token, the output ends with one like any other.
  bool IsComplete() const override { return !matcher_.can_go_on() && rules_->stop_tokens.empty(); }

  std::vector<TokenId> ForcedTokens() const override {
    const std::string text = matcher_.ForcedText(kMostForcedBytes);
    std::vector<TokenId> tokens;
    for (std::string_view rest = text; !rest.empty();
         rest.remove_prefix(Bytes(tokens.back()).size())) {
      TokenId next = matcher_.tokens().LongestStartOf(rest);
      for (const auto& [token, tag] : rules_->tag_tokens)
        next = rest.starts_with(tag) ? token : next;
      if (next < 0 || Bytes(next).empty()) break;
      tokens.push_back(next);
    }
    return tokens;
  }

  std::unique_ptr<engine::TokenConstraint> Clone() const override {
    return std::make_unique<AnswerConstraint>(*this);
  }

 private:
  std::string_view Bytes(TokenId token) const {
    const auto tag = rules_->tag_tokens.find(token);
    return tag != rules_->tag_tokens.end() ? tag->second : matcher_.tokens().Bytes(token);
  }

  bool OverBudget() const {
    return reasoning_ && reasoning_->in_reasoning() && rules_->reasoning_budget <= spent_;
  }
  TokenId NextClosingToken() const {
    return rules_->closing_tokens[closed_ % rules_->closing_tokens.size()];
  }

  grammar::Matcher matcher_;
  std::shared_ptr<const AnswerRules> rules_;
  std::optional<chat::AnswerParser> reasoning_;  // while there is a budget to watch
  int spent_ = 0;
  size_t closed_ = 0;  // how many of the closing tokens have been written
};

}  // namespace

StatusOr<std::shared_ptr<const engine::TokenConstraint>> MakeConstraint(
    std::shared_ptr<grammar::CompiledGrammar> grammar, std::shared_ptr<const AnswerRules> rules) {
  RW_ASSIGN_OR_RETURN(grammar::Matcher matcher, grammar::Matcher::Start(std::move(grammar)));
  return std::make_shared<AnswerConstraint>(std::move(matcher), std::move(rules));
}

}  // namespace ropewalk::server::api
