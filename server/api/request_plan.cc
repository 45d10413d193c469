#include "server/api/request_plan.h"

#include <algorithm>
#include <iterator>
#include <random>
#include <utility>

#include "runtime/engine/validate.h"
#include "runtime/text/chat/answer_grammar.h"
#include "server/access/limits.h"
#include "server/registry/generation_support.h"

namespace ropewalk::server::api {
namespace {

// Without any that the model cannot produce.
StatusOr<std::vector<TokenId>> TokensOf(const registry::ServedModel& model, std::string_view tag) {
  RW_ASSIGN_OR_RETURN(std::vector<TokenId> ids,
                      model.tokenizer->Encode(tag, {.add_special = false}));
  std::erase_if(ids, [&](TokenId id) { return id >= model.engine->info().vocab_size; });
  return ids;
}

Status FindTagTokens(const registry::ServedModel& model, AnswerRules& rules) {
  for (const std::string_view tag : rules.syntax.Tags()) {
    RW_ASSIGN_OR_RETURN(const std::vector<TokenId> ids, TokensOf(model, tag));
    for (const TokenId id : ids) {
      const bool special = model.tokenizer->IsSpecial(id);
      if (special && model.tokenizer->TokenBytes(id) == tag) rules.tag_tokens[id] = tag;
    }
  }
  return OkStatus();
}

Status SetBudget(const registry::ServedModel& model, int budget, AnswerRules& rules) {
  const chat::Reasoning reasoning = rules.syntax.reasoning;
  if (reasoning != chat::Reasoning::kOpen && reasoning != chat::Reasoning::kMayOpen)
    return OkStatus();
  const std::string_view tag = rules.syntax.reasoning_tags.close;
  RW_ASSIGN_OR_RETURN(rules.closing_tokens, TokensOf(model, tag));
  if (!model.tokenizer->Decode(rules.closing_tokens, {.skip_special = false}).ends_with(tag)) {
    return FailedPrecondition("the model cannot write {}, so its thinking takes no budget", tag);
  }
  rules.reasoning_budget = budget;
  return OkStatus();
}

// Sets the plan's rules and, if anything limits the answer, its constraint. Its stop tokens must be
// set. For a prompt that is not a chat, `chat` is empty.
Status PlanAnswer(const registry::ServedModel& model, const GenerationRequest& request,
                  EncodedChat chat, RequestPlan& plan) {
  registry::GenerationSupport& support = *model.generation;
  const auto* prompt = std::get_if<ChatPrompt>(&request.prompt);
  chat::AnswerSpec spec{.format = request.output_format,
                        .tools = std::move(chat.tools),
                        .tool_choice = prompt != nullptr ? prompt->tool_choice : chat::ToolChoice(),
                        .syntax = {.reasoning = chat.reasoning, .style = chat.dialect.style}};
  if (chat.dialect.reasoning) spec.syntax.reasoning_tags = *chat.dialect.reasoning;
  chat::ChooseOpeners(spec);

  const auto rules = std::make_shared<AnswerRules>();
  plan.rules = rules;
  rules->syntax = spec.syntax;
  rules->end_tokens = model.end_tokens;
  rules->stop_tokens = plan.engine.stop_tokens;
  RW_RETURN_IF_ERROR(FindTagTokens(model, *rules));
  if (prompt != nullptr && prompt->thinking.budget_tokens) {
    RW_RETURN_IF_ERROR(SetBudget(model, *prompt->thinking.budget_tokens, *rules));
  }
  if (spec.format.kind == grammar::OutputFormat::Kind::kText && spec.tools.empty() &&
      !rules->reasoning_budget && chat.reasoning != chat::Reasoning::kForbidden) {
    return OkStatus();
  }
  RW_ASSIGN_OR_RETURN(
      std::shared_ptr<grammar::CompiledGrammar> grammar,
      support.grammars.Get(spec.Key(), [&spec] { return chat::CompileAnswer(spec); }));
  plan.grammar = grammar;
  std::ranges::copy(grammar->warnings(), std::back_inserter(plan.warnings));
  RW_ASSIGN_OR_RETURN(plan.engine.constraint, MakeConstraint(std::move(grammar), rules));
  return OkStatus();
}

Status CheckStops(const GenerationRequest& request) {
  RW_RETURN_IF_ERROR(access::CheckEntries("stop_token_ids", request.stop_token_ids.size(),
                                          access::kMaxStopTokens));
  RW_RETURN_IF_ERROR(access::CheckEntries("stop", request.stop.size(), access::kMaxStopStrings));
  for (size_t i = 0; i < request.stop.size(); ++i) {
    if (request.stop[i].size() > access::kMaxStopStringBytes) {
      return InvalidArgument("stop[{}] has {} bytes, but at most {} are allowed", i,
                             request.stop[i].size(), access::kMaxStopStringBytes);
    }
    RW_RETURN_IF_ERROR(ValidateUtf8(request.stop[i], "a stop string"));
  }
  return OkStatus();
}

Status CheckResume(const GenerationRequest& request) {
  if (request.n > 1 && !request.resume_token_ids.empty()) {
    return InvalidArgument("resume_token_ids continue one choice, but n is {}; use resume_choices",
                           request.n);
  }
  if (request.resume_choices.empty()) return OkStatus();
  if (!request.resume_token_ids.empty()) {
    return InvalidArgument("give resume_token_ids or resume_choices, not both");
  }
  if (std::ssize(request.resume_choices) != request.n) {
    return InvalidArgument("resume_choices has {} entries, but n is {}",
                           request.resume_choices.size(), request.n);
  }
  return OkStatus();
}

// The one that the request asks for, if this server can give those bits.
StatusOr<registry::Fingerprint> ChooseFingerprint(const registry::ServedModel& model,
                                                  const GenerationRequest& request) {
  const bool chat = std::holds_alternative<ChatPrompt>(request.prompt);
  registry::Fingerprint ours = model.generation->fingerprint;
  if (chat) ours.time = registry::TemplateTime(model.generation->template_sources);
  if (request.fingerprint.empty()) return ours;
  const std::optional<registry::Fingerprint> asked =
      registry::Fingerprint::Parse(request.fingerprint);
  if (!asked || asked->model != ours.model ||
      (chat && asked->chat_template != ours.chat_template)) {
    return FailedPrecondition(
        "the request asks for fingerprint \"{}\", but this server's is \"{}\"",
        Excerpt(request.fingerprint, 128), model.fingerprint());
  }
  ours.context = asked->context;
  // Without a seed, the request only pins the model, and should see today's date.
  const bool repeats =
      request.seed || !request.resume_token_ids.empty() || !request.resume_choices.empty();
  if (repeats && !ours.time.empty() && !asked->time.empty()) ours.time = asked->time;
  return ours;
}

// Answers in two contexts are the same until the smaller is full.
Status FitToContext(int asked, int ours, const GenerationRequest& whole, RequestPlan& plan) {
  if (asked == ours) return OkStatus();
  engine::EngineRequest& request = plan.engine;
  const int64_t room = int64_t{std::min(asked, ours)} - std::ssize(request.prompt);
  if (request.max_tokens && *request.max_tokens <= room) return OkStatus();
  Status differs = FailedPrecondition(
      "the request's fingerprint is for a context of {} tokens and this server's holds {}, so "
      "their answers differ from token {} on",
      asked, ours, std::min(asked, ours));
  int64_t resumed = std::ssize(whole.resume_token_ids);
  for (const auto& choice : whole.resume_choices) resumed = std::max(resumed, std::ssize(choice));
  if (room <= 0 || resumed > room) return differs;
  if (asked > ours || request.context_shift) plan.cutoff = differs;
  request.max_tokens = static_cast<int>(room);
  return OkStatus();
}

Status Check(const GenerationRequest& request) {
  if (request.n < 1 || request.n > access::kMaxChoices) {
    return InvalidArgument("n is {}, but must be from 1 to {}", request.n, access::kMaxChoices);
  }
  RW_RETURN_IF_ERROR(CheckResume(request));
  RW_RETURN_IF_ERROR(access::CheckEntries("logit_bias", request.sampling.logit_bias.size(),
                                          access::kMaxLogitBiases));
  return CheckStops(request);
}

// 53 bits, so that it survives a JSON parser that reads numbers as doubles.
uint64_t DrawSeed() {
  static thread_local std::random_device entropy;
  return std::uniform_int_distribution<uint64_t>(0, (uint64_t{1} << 53) - 1)(entropy);
}

engine::EngineRequest ToEngineRequest(const registry::ServedModel& model,
                                      const GenerationRequest& request,
                                      std::vector<TokenId> prompt) {
  engine::EngineRequest plan;
  plan.prompt = std::move(prompt);
  plan.resumed = request.resume_token_ids;
  plan.sampling = request.sampling.Or(model.sampling_defaults).Params();
  plan.sampling.seed = request.seed ? *request.seed : DrawSeed();
  const std::span<const TokenId> suppressed = model.tokenizer->suppressed_ids();
  plan.sampling.suppressed.assign(suppressed.begin(),
                                  std::ranges::lower_bound(suppressed, model.info().vocab_size));
  plan.max_tokens = request.max_tokens;
  plan.stop_tokens = request.stop_token_ids;
  if (!request.ignore_eos) {
    plan.stop_tokens.insert(plan.stop_tokens.end(), model.end_tokens.begin(),
                            model.end_tokens.end());
  }
  plan.logprobs = request.logprobs || request.top_logprobs > 0;
  plan.top_logprobs = request.top_logprobs;
  if (request.prompt_logprobs && plan.prompt.size() > 1) plan.prompt_logprobs_from = 1;
  plan.priority = request.priority;
  plan.outranks_tenants = request.outranks_tenants;
  plan.deadline = request.deadline;
  plan.tenant = request.tenant;
  plan.cache_salt = request.cache_salt;
  if (request.context_shift_keep)
    plan.context_shift = engine::ContextShift{*request.context_shift_keep};
  return plan;
}

}  // namespace

StatusOr<RequestPlan> PlanRequest(const registry::ServedModel& model,
                                  const GenerationRequest& request) {
  if (model.info().encoder) {
    return FailedPrecondition("{} is an encoder, and cannot generate text", model.name);
  }
  RW_ASSIGN_OR_RETURN(const registry::Fingerprint fingerprint, ChooseFingerprint(model, request));
  RW_RETURN_IF_ERROR(Check(request));
  EncodedChat encoded;
  std::optional<int> keep;
  if (const auto* chat = std::get_if<ChatPrompt>(&request.prompt)) {
    std::optional<std::chrono::system_clock::time_point> now;
    if (!fingerprint.time.empty()) {
      RW_ASSIGN_OR_RETURN(now, registry::ReadTemplateTime(fingerprint.time));
    }
    RW_ASSIGN_OR_RETURN(encoded, EncodeChat(model, *chat, now));
    if (request.shifts_after_instructions) keep = CountInstructions(model, *chat, now, encoded.ids);
  } else {
    RW_ASSIGN_OR_RETURN(encoded.ids, EncodePrompt(model, request.prompt));
  }
  RequestPlan plan{ToEngineRequest(model, request, std::exchange(encoded.ids, {}))};
  plan.fingerprint = fingerprint.ToString();
  plan.warnings = request.warnings;
  if (keep && *keep <= engine::MostKeptTokens(model.info().max_context)) {
    plan.engine.context_shift = engine::ContextShift{*keep};
  }
  RW_RETURN_IF_ERROR(FitToContext(fingerprint.context, model.info().max_context, request, plan));
  RW_RETURN_IF_ERROR(PlanAnswer(model, request, std::move(encoded), plan));
  return plan;
}

}  // namespace ropewalk::server::api
