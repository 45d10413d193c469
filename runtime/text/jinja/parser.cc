
#include <algorithm>
#include <initializer_list>
#include <utility>

#include "runtime/text/jinja/expression_parser.h"
#include "runtime/text/jinja/syntax.h"
#include "runtime/text/jinja/unicode.h"

namespace ropewalk::jinja {
namespace {

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(Lex(source)), expressions_(tokens_) {}

  Program Run() {
    Block body = AtLine(tokens_.line(), [&] { return ParseBlock({}); });
    return {std::move(body), expressions_.names()};
  }

 private:
  using Words = std::initializer_list<std::string_view>;

  // Stops before the name of a tag in `enders`, or with none at the template's end.
  Block ParseBlock(Words enders) {
    const DepthGuard guard = expressions_.Nest();
    Block block;
    while (!tokens_.Is(Token::kEnd)) {
      const Token& token = tokens_.Next();
      Statement statement{.line = token.line};
      if (token.kind == Token::kData) {
        statement.expressions.push_back({.line = token.line, .value = Text(token.text)});
      } else if (token.kind == Token::kPrintBegin) {
        statement.expressions.push_back(expressions_.ParseTuple());
        tokens_.Expect(Token::kPrintEnd, "'}}'");
      } else {
        if (std::ranges::any_of(enders, [&](auto word) { return tokens_.Is(word); })) return block;
        ParseTag(statement);
        tokens_.Expect(Token::kTagEnd, "'%}'");
      }
      if (statement.kind != Statement::kIf) {
        for (const Expression& e : statement.expressions) expressions_.RequireKnownBuiltins(e);
      }
      block.push_back(std::move(statement));
    }
    if (enders.size() > 0) tokens_.FailExpected(Quoted(*(enders.end() - 1)));
    return block;
  }

  // Ends the open tag, adds the block after it, and returns the name of the tag that ends that.
  std::string_view ParseBody(Statement& statement, Words enders) {
    tokens_.Accept(":");
    tokens_.Expect(Token::kTagEnd, "'%}'");
    statement.blocks.push_back(ParseBlock(enders));
    return tokens_.Next().text;
  }

  void ParseTag(Statement& statement) {
    const std::string& name = tokens_.Expect(Token::kName, "the name of a tag");
    if (name == "if") return ParseIf(statement);
    if (name == "for") return ParseFor(statement);
    if (name == "set") return ParseSet(statement);
    if (name == "macro") return ParseMacro(statement);
    if (name == "call") return ParseCall(statement);
    if (name == "with") return ParseWith(statement);
    if (name == "filter") {
      statement.kind = Statement::kFilter;
      statement.expressions.push_back(expressions_.ParseBlockFilters(/*bare=*/true));
      ParseBody(statement, {"endfilter"});
    } else if (name == "generation") {
      // It marks the assistant's text for training. What remains of it here is its scope.
      statement.kind = Statement::kWith;
      ParseBody(statement, {"endgeneration"});
    } else if (name == "break" || name == "continue") {
      if (!in_loop_) Fail("'{}' is outside a loop", name);
      statement.kind = name == "break" ? Statement::kBreak : Statement::kContinue;
    } else if (name.starts_with("end") || name == "else" || name == "elif") {
      Fail("unexpected {}", Quoted(name));
    } else {
      FailUnsupported("the tag {} is not supported", Quoted(name));
    }
  }

  void ParseIf(Statement& statement) {
    statement.kind = Statement::kIf;
    ++expressions_.open_conditions;
    std::string_view next = "elif";
    while (next == "elif") {
      statement.expressions.push_back(expressions_.ParseTuple(/*conditional=*/false));
      next = ParseBody(statement, {"elif", "else", "endif"});
    }
    if (next == "else") ParseBody(statement, {"endif"});
    --expressions_.open_conditions;
  }

  void ParseFor(Statement& statement) {
    statement.kind = Statement::kFor;
    statement.expressions.push_back(expressions_.ParseTarget());
    tokens_.Expect("in");
    statement.expressions.push_back(expressions_.ParseTuple(/*conditional=*/false));
    if (tokens_.Accept("if")) statement.expressions.push_back(expressions_.Parse());
    if (tokens_.Accept("recursive")) FailUnsupported("a 'recursive' loop is not supported");
    const bool was_in_loop = std::exchange(in_loop_, true);
    const std::string_view next = ParseBody(statement, {"else", "endfor"});
    in_loop_ = was_in_loop;
    if (next == "else") ParseBody(statement, {"endfor"});
  }

  void ParseSet(Statement& statement) {
    statement.expressions.push_back(expressions_.ParseTarget());
    if (tokens_.Accept("=")) {
      statement.kind = Statement::kSet;
      statement.expressions.push_back(expressions_.ParseTuple());
    } else {
      statement.kind = Statement::kSetBlock;
      statement.expressions.push_back(expressions_.ParseBlockFilters(/*bare=*/false));
      ParseBody(statement, {"endset"});
    }
  }

  void ParseWith(Statement& statement) {
    statement.kind = Statement::kWith;
    while (!tokens_.Is(Token::kTagEnd)) {
      if (!statement.expressions.empty()) tokens_.Expect(",");
      statement.expressions.push_back(expressions_.ParseTarget());
      tokens_.Expect("=");
      statement.expressions.push_back(expressions_.Parse());
    }
    ParseBody(statement, {"endwith"});
  }

  void ParseMacro(Statement& statement) {
    statement.kind = Statement::kMacro;
    statement.expressions.push_back(expressions_.ParseVariable());
    ParseParameters(statement.signature);
    ParseMacroBody(statement, "endmacro");
  }

  void ParseCall(Statement& statement) {
    statement.kind = Statement::kCall;
    if (tokens_.Is("(")) ParseParameters(statement.signature);
    statement.expressions.push_back(expressions_.Parse());
    if (statement.expressions[0].kind != Expression::kCall) Fail("'call' needs a call to a macro");
    ParseMacroBody(statement, "endcall");
  }

  void ParseParameters(Signature& signature) {
    tokens_.Expect("(");
    tokens_.ParseUntil(")", [&] {
      Signature::Parameter parameter{expressions_.ParseVariable().symbol};
      if (tokens_.Accept("=")) parameter.fallback = expressions_.Parse();
      signature.parameters.push_back(std::move(parameter));
    });
  }

  void ParseMacroBody(Statement& statement, std::string_view ender) {
    const int varargs_before = expressions_.uses(kVarargsSymbol);
    const int kwargs_before = expressions_.uses(kKwargsSymbol);
    const bool was_in_loop = std::exchange(in_loop_, false);
    ParseBody(statement, {ender});
    in_loop_ = was_in_loop;
    statement.signature.reads_varargs = expressions_.uses(kVarargsSymbol) > varargs_before;
    statement.signature.reads_kwargs = expressions_.uses(kKwargsSymbol) > kwargs_before;
  }

  TokenStream tokens_;
  ExpressionParser expressions_;
  bool in_loop_ = false;
};

}  // namespace

Program Parse(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    FailOverLimit("the source has {} bytes, but at most {} are allowed", source.size(),
                  kMaxSourceBytes);
  }
  RequireUtf8(source, "the source");
  return Parser(source).Run();
}

}  // namespace ropewalk::jinja
