#include "runtime/text/chat/answer_grammar.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "runtime/text/grammar/json_schema.h"

namespace ropewalk::chat {

using grammar::Expr;
using grammar::kEmpty;

grammar::Json ParseSchema(std::string_view text) {
  StatusOr<grammar::Json> json = grammar::ParseJson(text, "it");
  if (!json.ok()) grammar::Refuse("{}", Message(json.status()));
  return *std::move(json);
}

CallGrammar::CallGrammar(grammar::Speller& speller, const AnswerSpec& spec, std::string& subject)
    : speller_(speller),
      b_(speller.builder()),
      spec_(spec),
      subject_(subject),
      quote_(b_.Text("\"")),
      blanks_(b_.Repeat(b_.AnyByteOf(" \n"), {0, 2})) {}

grammar::Notation& CallGrammar::NotationFor(const grammar::PropertyTypes& types) {
  if (spec_.syntax.style == CallStyle::kQwenXml) {
    if (xml_ == nullptr) xml_ = std::make_unique<XmlNotation>(speller_);
    xml_->SetTypes(types);
    return *xml_;
  }
  if (notation_ == nullptr) {
    notation_ = spec_.syntax.style == CallStyle::kGemma
                    ? MakeGemmaNotation(speller_)
                    : std::make_unique<grammar::Notation>(speller_);
  }
  return *notation_;
}

Expr CallGrammar::AnyArguments() {
  // In the XML form, that leaves out no text for looking like a value of another type.
  static const grammar::PropertyTypes strings{.others = grammar::kString};
  if (any_arguments_ == grammar::kNever) {
    any_arguments_ = grammar::SchemaExpr(NotationFor(strings), true, {.object = true});
  }
  return any_arguments_;
}

Expr CallGrammar::Arguments(const CallableTool& tool) {
  subject_ = fmt::format("the parameters of the tool \"{}\"", tool.name);
  const Expr arguments = grammar::SchemaExpr(
      NotationFor(spec_.syntax.TypesOf(tool.name)), ParseSchema(tool.parameters_json),
      {.strict = tool.strict, .object = true, .any_order = true, .subject = subject_});
  if (b_.viable(arguments)) return arguments;
  if (tool.strict) grammar::Refuse("no object can satisfy them");
  return AnyArguments();
}

template <typename Head>
Expr CallGrammar::AnyTool(const Head& head) {
  const ToolChoice& choice = spec_.tool_choice;
  std::vector<Expr> options;
  for (const CallableTool& tool : spec_.tools) {
    if (choice.mode == ToolChoice::Mode::kNamed && tool.name != choice.name) continue;
    options.push_back(b_.Sequence({head(tool), Arguments(tool)}));
  }
  return b_.Choice(options);
}

Expr CallGrammar::NameAndArguments(Expr between) {
  return AnyTool(
      [&](const CallableTool& tool) { return b_.Sequence({b_.Text(tool.name), between}); });
}

Expr CallGrammar::OneOrMore(Expr call, Expr separator) {
  const ToolChoice& choice = spec_.tool_choice;
  if (!choice.parallel || choice.mode == ToolChoice::Mode::kNamed) return call;
  const Expr another = b_.Sequence({separator, call});
  return b_.Sequence({call, b_.Repeat(another, {0, kMaxCallsInMessage - 1})});
}

Expr CallGrammar::Key(std::string_view name) {
  return b_.Sequence({b_.Text(fmt::format("\"{}\"", name)), speller_.colon()});
}

Expr CallGrammar::CallObject(Expr after) {
  const Expr between = b_.Sequence({quote_, speller_.comma(), Key("arguments")});
  const Expr inside = b_.Sequence({Key("name"), quote_, NameAndArguments(between), after});
  return speller_.Bracketed("{}", inside, /*may_be_empty=*/false);
}

// Spelled just as its openers are, since the parser knows it by those.
Expr CallGrammar::LlamaCall() {
  const Expr call = AnyTool([this](const CallableTool& tool) {
    std::vector<Expr> starts;
    for (const std::string& start : LlamaCallStarts(tool)) starts.push_back(b_.Text(start));
    return b_.Sequence({b_.Choice(starts), speller_.colon()});
  });
  return b_.Sequence({call, b_.Text("}")});
}

Expr CallGrammar::MistralCalls() {
  const Expr letter = b_.Choice({b_.Byte('0', '9'), b_.Byte('A', 'Z'), b_.Byte('a', 'z')});
  const Expr id = b_.Repeat(letter, {kMistralIdLength, kMistralIdLength});
  if (spec_.syntax.style == CallStyle::kMistralList) {
    const Expr with_id = b_.Sequence({speller_.comma(), Key("id"), quote_, id, quote_});
    const Expr calls = OneOrMore(CallObject(b_.Optional(with_id)), speller_.comma());
    return b_.Sequence({blanks_, speller_.Bracketed("[]", calls, /*may_be_empty=*/false)});
  }
  const Expr with_id = spec_.syntax.style == CallStyle::kMistralIdArgs
                           ? b_.Optional(b_.Sequence({b_.Text(kMistralId), id}))
                           : kEmpty;
  const Expr between = b_.Sequence({with_id, b_.Text(kMistralArguments)});
  return OneOrMore(NameAndArguments(between), b_.Text(kMistralCall));
}

Expr CallGrammar::AfterOpener() {
  AnyArguments();  // before hard schemas have spent the budget
  switch (spec_.syntax.style) {
    case CallStyle::kQwen: {
      const Expr call = b_.Sequence({blanks_, CallObject(kEmpty), blanks_, b_.Text(kQwenCallEnd)});
      return b_.Sequence({OneOrMore(call, b_.Sequence({blanks_, b_.Text(kQwenCall)})), blanks_});
    }
    case CallStyle::kQwenXml: {
      const Expr call = b_.Sequence({NameAndArguments(b_.Text(">\n")), b_.Text(kXmlFunctionEnd),
                                     blanks_, b_.Text(kQwenCallEnd)});
      const Expr next = b_.Sequence({blanks_, b_.Text(kQwenCall), blanks_, b_.Text(kXmlFunction)});
      return b_.Sequence({OneOrMore(call, next), blanks_});
    }
    case CallStyle::kGemma: {
      const Expr call =
          b_.Sequence({b_.Text(kGemmaName), NameAndArguments(kEmpty), b_.Text(kGemmaCallEnd)});
      return OneOrMore(call, b_.Sequence({blanks_, b_.Text(kGemmaCall)}));
    }
    case CallStyle::kHarmony: {  // a call ends the turn
      HarmonyHeaders headers(b_, spec_.syntax.reasoning == Reasoning::kMayOpen);
      return AnyTool([&](const CallableTool& tool) { return headers.Call(tool.name); });
    }
    case CallStyle::kLlama:  // its template takes one call in a turn
      return LlamaCall();
    case CallStyle::kMistralList:
    case CallStyle::kMistralArgs:
    case CallStyle::kMistralIdArgs:
      break;
  }
  return MistralCalls();
}

}  // namespace ropewalk::chat
