// The grammar of a whole answer: reasoning, then text in some format, or tool calls.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/text/chat/answer_syntax.h"
#include "runtime/text/chat/arguments.h"
#include "runtime/text/grammar/grammar.h"
#include "runtime/text/grammar/json.h"
#include "runtime/text/grammar/output_format.h"

namespace ropewalk::chat {

struct AnswerSpec {
  // Equal for two of one model's specs only if their grammars are.
  std::string Key() const;

  grammar::OutputFormat format;
  std::vector<CallableTool> tools;
  ToolChoice tool_choice;
  AnswerSyntax syntax;
};

// Sets the syntax's openers, and what goes with them, to suit the format, the tools and the choice.
void ChooseOpeners(AnswerSpec& spec);

StatusOr<grammar::Grammar> CompileAnswer(const AnswerSpec& spec);

// Refuses text that is not JSON.
grammar::Json ParseSchema(std::string_view text);

// The grammar of an answer's calls, in each style. Everything that it is given must outlive it.
class CallGrammar {
 public:
  // `subject` is kept up to date with what an error would be about.
  CallGrammar(grammar::Speller& speller, const AnswerSpec& spec, std::string& subject);

  // What follows the first call's opener. For Harmony that is a header, and for the XML form a
  // name.
  grammar::Expr AfterOpener();
  // The blanks that may stand around a tag.
  grammar::Expr blanks() const { return blanks_; }

 private:
  using Expr = grammar::Expr;

  grammar::Notation& NotationFor(const grammar::PropertyTypes& types);
  Expr AnyArguments();
  Expr Arguments(const CallableTool& tool);
  // One of the tools that may be called: what `head` gives for it, and then its arguments.
  template <typename Head>
  Expr AnyTool(const Head& head);
  Expr NameAndArguments(Expr between);
  Expr OneOrMore(Expr call, Expr separator);
  Expr Key(std::string_view name);
  Expr CallObject(Expr after);
  Expr LlamaCall();
  Expr MistralCalls();

  grammar::Speller& speller_;
  grammar::GrammarBuilder& b_;
  const AnswerSpec& spec_;
  std::string& subject_;
  std::unique_ptr<grammar::Notation> notation_;
  std::unique_ptr<XmlNotation> xml_;  // in its place, for that style
  const Expr quote_;
  const Expr blanks_;
  Expr any_arguments_ = grammar::kNever;
};

}  // namespace ropewalk::chat
