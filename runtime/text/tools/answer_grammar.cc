#include "runtime/text/tools/answer_grammar.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "runtime/text/grammar/json_schema.h"
#include "runtime/text/grammar/pattern.h"
#include "runtime/text/utf8.h"

namespace ropewalk {
namespace {

using grammar::Dfa;
using grammar::Expr;
using grammar::Json;
using grammar::kEmpty;
using grammar::kNever;
using grammar::Match;
using Kind = OutputFormat::Kind;
using Mode = ToolChoice::Mode;

std::string_view Subject(const AnswerSpec& spec) {
  if (spec.format.kind == Kind::kRegex) return "the regular expression";
  if (spec.format.kind == Kind::kChoice) return "the choices";
  return spec.format.kind == Kind::kJsonSchema ? "the JSON Schema" : "the tools";
}

template <typename Texts>
std::string AnyOfPattern(const Texts& texts) {
  std::string pattern;
  for (const auto& text : texts) {
    pattern.append(pattern.empty() ? "" : "|").append(grammar::EscapePattern(text));
  }
  return "(" + pattern + ")";
}

Json Parsed(std::string_view text) {
  StatusOr<Json> json = grammar::ParseJson(text, "it");
  if (!json.ok()) grammar::Refuse("{}", Message(json.status()));
  return *std::move(json);
}

class AnswerBuilder {
 public:
  // With `loose`, the arguments of tools that are not strict are any object.
  AnswerBuilder(const AnswerSpec& spec, bool loose, std::string& subject)
      : spec_(spec), syntax_(spec.syntax), loose_(loose), subject_(subject) {}

  grammar::Grammar Build() && {
    const Mode mode = spec_.tool_choice.mode;
    const bool must_call = mode == Mode::kRequired || mode == Mode::kNamed;
    const Expr calls = syntax_.openers.empty() ? kNever : Calls(must_call);
    subject_ = Subject(spec_);
    const Expr text = must_call ? kEmpty : Text();
    b_.FindViable();
    if (!b_.viable(text)) grammar::Refuse("no text can satisfy it");
    const Expr root = WithReasoning(must_call ? calls : b_.Choice({text, calls}));
    return std::move(b_).Finish(root);
  }

 private:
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
    return b_.Choice({answer, b_.Sequence({blanks_, b_.Text(tags.open), open})});
  }

  // Leaves out the texts that would be read as reasoning or as a call from their start.
  Dfa Unambiguous(Dfa language) {
    std::vector<std::string> starts;
    if (syntax_.calls_come_first || spec_.tool_choice.mode == Mode::kNone) {
      if (!spec_.tools.empty()) starts = CallOpeners(syntax_.style, spec_.tools);
    }
    if (syntax_.reasoning != Reasoning::kNone) starts.emplace_back(syntax_.reasoning_tags.open);
    if (starts.empty()) return language;
    Dfa unwanted = grammar::WithAnyEnding(grammar::OneOf(starts, b_.budget()));
    std::vector<Dfa::Edge>& first = unwanted.states[0].edges;
    first.insert(first.begin(), {{{'\t', '\n'}, 0}, {{'\r', '\r'}, 0}, {{' ', ' '}, 0}});
    return Without(language, unwanted);
  }

  Expr Text() {
    const OutputFormat& format = spec_.format;
    switch (format.kind) {
      case Kind::kJsonObject:
        return AnyObject();
      case Kind::kJsonSchema:
        return grammar::SchemaExpr(speller_, Parsed(format.source));
      case Kind::kRegex:
        return speller_.Text(Unambiguous(Language(format.source, Match::kWhole)));
      case Kind::kChoice:
        return speller_.Text(Unambiguous(grammar::OneOf(format.choices, b_.budget())));
      case Kind::kText:
        break;
    }
    const Dfa text = Unambiguous(grammar::AnyText());
    if (spec_.tools.empty()) return speller_.Text(text);
    return speller_.Text(
        Without(text, Language(AnyOfPattern(CallTags(syntax_.style)), Match::kAnywhere)));
  }

  Expr AnyObject() {
    if (any_object_ == kNever) any_object_ = grammar::SchemaExpr(speller_, true, {.object = true});
    return any_object_;
  }

  Expr Arguments(const Tool& tool) {
    if (loose_ && !tool.strict) return AnyObject();
    subject_ = fmt::format("the parameters of the tool \"{}\"", tool.name);
    const Expr arguments = grammar::SchemaExpr(speller_, Parsed(tool.parameters_json),
                                               {.strict = tool.strict, .object = true});
    if (b_.viable(arguments)) return arguments;
    if (tool.strict) grammar::Refuse("no object can satisfy them");
    return AnyObject();
  }

  Expr Key(std::string_view name) {
    return b_.Sequence({b_.Text(fmt::format("\"{}\"", name)), speller_.colon()});
  }

  bool MayCall(const Tool& tool) const {
    return spec_.tool_choice.mode != Mode::kNamed || tool.name == spec_.tool_choice.name;
  }

  // A tool's name, then `between`, then its arguments.
  Expr NameAndArguments(Expr between) {
    std::vector<Expr> options;
    for (const Tool& tool : spec_.tools) {
      if (!MayCall(tool)) continue;
      options.push_back(b_.Sequence({b_.Text(tool.name), between, Arguments(tool)}));
    }
    return b_.Choice(options);
  }

  Expr CallObject(Expr after) {
    const Expr between = b_.Sequence({quote_, speller_.comma(), Key("arguments")});
    const Expr inside = b_.Sequence({Key("name"), quote_, NameAndArguments(between), after});
    return speller_.Bracketed("{}", inside, /*may_be_empty=*/false);
  }

  Expr OneOrMore(Expr call, Expr separator) {
    if (!spec_.tool_choice.parallel || spec_.tool_choice.mode == Mode::kNamed) return call;
    const Expr another = b_.Sequence({separator, call});
    return b_.Sequence({call, b_.Repeat(another, {0, kMaxCallsInMessage - 1})});
  }

  // Spelled just as its openers are, since the parser knows it by those.
  Expr LlamaCall() {
    std::vector<Expr> options;
    for (const Tool& tool : spec_.tools) {
      if (!MayCall(tool)) continue;
      std::vector<Expr> starts;
      for (const std::string& start : LlamaCallStarts(tool)) starts.push_back(b_.Text(start));
      options.push_back(b_.Sequence({b_.Choice(starts), speller_.colon(), Arguments(tool)}));
    }
    return b_.Sequence({b_.Choice(options), b_.Text("}")});
  }

  // What follows the first call's tag.
  Expr AfterTag() {
    const Expr letter = b_.Choice({b_.Byte('0', '9'), b_.Byte('A', 'Z'), b_.Byte('a', 'z')});
    const Expr id = b_.Repeat(letter, {kMistralIdLength, kMistralIdLength});
    switch (syntax_.style) {
      case CallStyle::kQwen: {
        const Expr call =
            b_.Sequence({blanks_, CallObject(kEmpty), blanks_, b_.Text(kQwenCallEnd)});
        return b_.Sequence({OneOrMore(call, b_.Sequence({blanks_, b_.Text(kQwenCall)})), blanks_});
      }
      case CallStyle::kLlama:  // its template takes one call in a turn
        return LlamaCall();
      case CallStyle::kMistralList: {
        const Expr with_id = b_.Sequence({speller_.comma(), Key("id"), quote_, id, quote_});
        const Expr call = CallObject(b_.Optional(with_id));
        return b_.Sequence({blanks_, speller_.Bracketed("[]", OneOrMore(call, speller_.comma()),
                                                        /*may_be_empty=*/false)});
      }
      case CallStyle::kMistralArgs:
      case CallStyle::kMistralIdArgs:
        break;
    }
    const Expr with_id = syntax_.style == CallStyle::kMistralIdArgs
                             ? b_.Optional(b_.Sequence({b_.Text(kMistralId), id}))
                             : kEmpty;
    const Expr between = b_.Sequence({with_id, b_.Text(kMistralArguments)});
    return OneOrMore(NameAndArguments(between), b_.Text(kMistralCall));
  }

  Expr Calls(bool must_call) {
    const std::vector<std::string_view> tags = CallTags(syntax_.style);
    const Expr tag = b_.Text(tags.front());
    Expr lead = b_.Sequence({blanks_, syntax_.style == CallStyle::kLlama ? b_.Optional(tag) : tag});
    if (!must_call && !syntax_.calls_come_first) {
      const Dfa stray = Language(AnyOfPattern(tags) + "[^]", Match::kAnywhere);
      lead = speller_.Text(Unambiguous(Without(UpTo(tags.front()), stray)));
    }
    return b_.Sequence({lead, AfterTag()});
  }

  const AnswerSpec& spec_;
  const AnswerSyntax& syntax_;
  const bool loose_;
  std::string& subject_;  // what an error would be about
  grammar::GrammarBuilder b_;
  grammar::Speller speller_{b_};
  const Expr quote_ = b_.Text("\"");
  const Expr blanks_ = b_.Repeat(b_.AnyByteOf(" \n"), {0, 2});
  Expr any_object_ = kNever;
};

Status CheckChoices(const std::vector<std::string>& choices) {
  if (choices.empty() || choices.size() > kMaxFormatChoices) {
    return InvalidArgument("there must be from 1 to {} choices", kMaxFormatChoices);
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
  add(tool_choice.name);
  for (const std::string& choice : format.choices) add(choice);
  for (const Tool& tool : tools) {
    add(tool.name);
    add(tool.strict ? "strict" : "");
    add(tool.parameters_json);
  }
  return key;
}

void ChooseOpeners(AnswerSpec& spec) {
  AnswerSyntax& syntax = spec.syntax;
  if (spec.tools.empty() || spec.tool_choice.mode == Mode::kNone) return;
  syntax.openers = CallOpeners(syntax.style, spec.tools);
  syntax.calls_come_first = syntax.style == CallStyle::kLlama || spec.format.kind != Kind::kText;
}

StatusOr<grammar::Grammar> CompileAnswer(const AnswerSpec& spec) {
  if (spec.format.kind == Kind::kChoice) RW_RETURN_IF_ERROR(CheckChoices(spec.format.choices));
  std::string subject(Subject(spec));
  try {
    try {
      return AnswerBuilder(spec, /*loose=*/false, subject).Build();
    } catch (const grammar::TooComplex&) {
      if (spec.syntax.openers.empty()) throw;
      return AnswerBuilder(spec, /*loose=*/true, subject).Build();
    }
  } catch (const grammar::Refusal& refusal) {
    return InvalidArgument("{}: {}", subject, refusal.what());
  }
}

}  // namespace ropewalk
