#include "runtime/text/chat/answer_grammar.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "base/utf8.h"
#include "runtime/text/grammar/json_schema.h"
#include "runtime/text/grammar/pattern.h"

namespace ropewalk::chat {
namespace {

using grammar::Dfa;
using grammar::Expr;
using grammar::kEmpty;
using grammar::kNever;
using grammar::Match;
using Kind = grammar::OutputFormat::Kind;
using Mode = ToolChoice::Mode;

std::string_view Subject(const AnswerSpec& spec) {
  if (spec.format.kind == Kind::kRegex) return "the regular expression";
  if (spec.format.kind == Kind::kChoice) return "the choices";
  return spec.format.kind == Kind::kJsonSchema ? "the JSON Schema" : "the tools";
}

std::string AnyOfPattern(const std::vector<std::string_view>& texts) {
  std::vector<std::string> patterns(texts.size());
  std::ranges::transform(texts, patterns.begin(), grammar::EscapePattern);
  return fmt::format("({})", fmt::join(patterns, "|"));
}

class AnswerBuilder {
 public:
  AnswerBuilder(const AnswerSpec& spec, std::string& subject)
      : spec_(spec), syntax_(spec.syntax), subject_(subject), calls_(speller_, spec, subject) {}

  grammar::Grammar Build() && {
    const Expr calls = syntax_.openers.empty() ? kNever : calls_.AfterOpener();
    subject_ = Subject(spec_);
    const Expr text = MustCall() ? kNever : Text();
    b_.FindViable();
    if (!MustCall() && !b_.viable(text)) grammar::Refuse("no text can satisfy it");
    const Expr root = syntax_.style == CallStyle::kHarmony
                          ? Messages(text, calls)
                          : WithReasoning(b_.Choice({text, WithOpener(calls)}));
    return std::move(b_).Finish(root);
  }

 private:
  bool MustCall() const {
    return spec_.tool_choice.mode == Mode::kRequired || spec_.tool_choice.mode == Mode::kNamed;
  }
  bool TextMayPrecedeCalls() const { return !MustCall() && !syntax_.calls_come_first; }

  Dfa Language(std::string_view pattern, Match match) {
    return grammar::CompilePattern(pattern, match, b_.budget());
  }
  Dfa Without(const Dfa& language, const Dfa& unwanted) {
    return grammar::Subtract(language, unwanted, b_.budget());
  }
  Dfa UpTo(std::string_view tag) {
    return grammar::Shortest(Language(grammar::EscapePattern(tag), Match::kAnywhere));
  }

  Expr WithReasoning(Expr answer) {
    if (syntax_.reasoning != Reasoning::kOpen && syntax_.reasoning != Reasoning::kMayOpen) {
      return answer;
    }
    const ReasoningTags& tags = syntax_.reasoning_tags;
    const Expr gap = spec_.format.kind == Kind::kText ? kEmpty : b_.Text(tags.gap);
    const Expr open = b_.Sequence({speller_.Text(UpTo(tags.close)), gap, answer});
    if (syntax_.reasoning == Reasoning::kOpen) return open;
    return b_.Choice({answer, b_.Sequence({calls_.blanks(), b_.Text(tags.open), open})});
  }

  // Leaves out the texts that would be read as reasoning or as a call from their start.
  Dfa Unambiguous(Dfa language) {
    std::vector<std::string> starts;
    if (syntax_.calls_come_first || spec_.tool_choice.mode == Mode::kNone) {
      if (!spec_.tools.empty()) starts = CallOpeners(syntax_.style, spec_.tools);
    }
    if (syntax_.reasoning != Reasoning::kNone) starts.emplace_back(syntax_.reasoning_tags.mark());
    if (starts.empty()) return language;
    Dfa unwanted = grammar::WithAnyEnding(grammar::OneOf(starts, b_.budget()));
    std::vector<Dfa::Edge>& first = unwanted.states[0].edges;
    first.insert(first.begin(), {{{'\t', '\n'}, 0}, {{'\r', '\r'}, 0}, {{' ', ' '}, 0}});
    return Without(language, unwanted);
  }

  Expr Json(const grammar::OutputFormat& format) {
    const Expr valid = grammar::SchemaExpr(json_, ParseSchema(format.source),
                                           {.strict = format.strict, .subject = subject_});
    return valid != kNever || format.strict ? valid : grammar::SchemaExpr(json_, true);
  }

  Expr Text() {
    const grammar::OutputFormat& format = spec_.format;
    switch (format.kind) {
      case Kind::kJsonObject:
        return grammar::SchemaExpr(json_, true, {.object = true});
      case Kind::kJsonSchema:
        return Json(format);
      case Kind::kRegex:
        return speller_.Text(Unambiguous(Language(format.source, Match::kWhole)));
      case Kind::kChoice:
        return speller_.Text(Unambiguous(grammar::OneOf(format.choices, b_.budget())));
      case Kind::kText:
        break;
    }
    const Dfa text = Unambiguous(grammar::AnyText());
    const std::vector<std::string_view> tags = TagsBarredFromText();
    if (tags.empty()) return speller_.Text(text);
    return speller_.Text(Without(text, Language(AnyOfPattern(tags), Match::kAnywhere)));
  }

  std::vector<std::string_view> TagsBarredFromText() const {
    std::vector<std::string_view> tags = syntax_.ReservedTags();
    if (spec_.tools.empty()) return tags;
    for (const std::string_view tag : CallTags(syntax_.style)) tags.push_back(tag);
    return tags;
  }

  // The tag, and whatever may come before it.
  Expr Lead(std::string_view tag) {
    if (!TextMayPrecedeCalls()) return b_.Sequence({calls_.blanks(), b_.Text(tag)});
    const Dfa stray = Language(AnyOfPattern(TagsBarredFromText()) + "[^]", Match::kAnywhere);
    return speller_.Text(Unambiguous(Without(UpTo(tag), stray)));
  }

  Expr WithOpener(Expr calls) {
    if (calls == kNever) return kNever;
    Expr lead = Lead(CallTags(syntax_.style).front());
    if (syntax_.style == CallStyle::kLlama) lead = b_.Choice({lead, calls_.blanks()});
    if (syntax_.style == CallStyle::kQwenXml) {
      const Expr tagged = b_.Sequence({lead, calls_.blanks(), b_.Text(kXmlFunction)});
      lead = b_.Choice({tagged, Lead(kXmlFunction)});
    }
    return b_.Sequence({lead, calls});
  }

  // A Harmony answer: perhaps an analysis, perhaps a preamble, and then the text or a call.
  Expr Messages(Expr text, Expr call) {
    const bool may_think = syntax_.reasoning == Reasoning::kMayOpen;
    HarmonyHeaders headers(b_, may_think);
    const Expr next = headers.Next();
    if (!syntax_.StartsWithHeader()) {
      return b_.Choice({text, b_.Sequence({TextMayPrecedeCalls() ? text : kEmpty, next, call})});
    }
    const Kind kind = spec_.format.kind;
    const Expr header = headers.Final(kind == Kind::kJsonObject || kind == Kind::kJsonSchema);
    Expr answer = b_.Choice({b_.Sequence({header, text}), call});
    if (call != kNever && TextMayPrecedeCalls()) {
      answer = b_.Sequence({b_.Optional(b_.Sequence({headers.Preamble(), text, next})), answer});
    }
    if (!may_think) return answer;
    const Expr thought = RawText(speller_, kHarmonyEnd).OfLength({});
    return b_.Sequence({b_.Optional(b_.Sequence({headers.Analysis(), thought, next})), answer});
  }

  const AnswerSpec& spec_;
  const AnswerSyntax& syntax_;
  std::string& subject_;  // what an error would be about
  grammar::GrammarBuilder b_;
  grammar::Speller speller_{b_};
  grammar::Notation json_{speller_};
  CallGrammar calls_;
};

Status CheckChoices(const std::vector<std::string>& choices) {
  if (choices.empty() || choices.size() > grammar::kMaxFormatChoices) {
    return InvalidArgument("there must be from 1 to {} choices", grammar::kMaxFormatChoices);
  }
  for (const std::string& choice : choices) RW_RETURN_IF_ERROR(ValidateUtf8(choice, "a choice"));
  return OkStatus();
}

}  // namespace

std::string AnswerSpec::Key() const {
  std::string key =
      fmt::format("{} {} {} {} {} {}", static_cast<int>(format.kind), format.choices.size(),
                  static_cast<int>(tool_choice.mode), tool_choice.parallel,
                  static_cast<int>(syntax.reasoning), static_cast<int>(syntax.style));
  const auto add = [&key](std::string_view text) {
    key += fmt::format(" {}:{}", text.size(), text);
  };
  add(format.source);
  add(format.strict ? "strict" : "");
  add(tool_choice.name);
  for (const std::string& choice : format.choices) add(choice);
  for (const CallableTool& tool : tools) {
    add(tool.name);
    add(tool.strict ? "strict" : "");
    add(tool.parameters_json);
  }
  return key;
}

void ChooseOpeners(AnswerSpec& spec) {
  AnswerSyntax& syntax = spec.syntax;
  syntax.reserves_tags = syntax.reasoning_tags.reserved && spec.format.kind == Kind::kText;
  if (spec.tools.empty() || spec.tool_choice.mode == Mode::kNone) return;
  syntax.openers = CallOpeners(syntax.style, spec.tools);
  syntax.calls_come_first = syntax.style == CallStyle::kLlama || spec.format.kind != Kind::kText;
  if (syntax.style != CallStyle::kQwenXml) return;
  grammar::Budget budget;
  for (const CallableTool& tool : spec.tools) {
    // What is wrong with a schema is reported when it is compiled.
    const StatusOr<grammar::Json> schema = grammar::ParseJson(tool.parameters_json, tool.name);
    if (schema.ok())
      syntax.parameter_types[tool.name] = grammar::FindPropertyTypes(*schema, budget);
  }
}

StatusOr<grammar::Grammar> CompileAnswer(const AnswerSpec& spec) {
  if (spec.format.kind == Kind::kChoice) RW_RETURN_IF_ERROR(CheckChoices(spec.format.choices));
  std::string subject(Subject(spec));
  try {
    return AnswerBuilder(spec, subject).Build();
  } catch (const grammar::Refusal& refusal) {
    return InvalidArgument("{}: {}", subject, refusal.what());
  }
}

}  // namespace ropewalk::chat
