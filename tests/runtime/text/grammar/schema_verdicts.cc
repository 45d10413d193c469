// For tests that have their own judge of schemas. Reads one JSON request a line, with a "schema" as
// text, "texts", and perhaps "tool". Answers each with an "error", or with which are "allowed".
#include <exception>
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>

#include "runtime/text/grammar/json.h"
#include "tests/runtime/text/grammar/matching.h"

namespace ropewalk::grammar {
namespace {

Json Answer(const Json& request) {
  const bool tool = request.value("tool", false);
  const std::string schema = request["schema"];
  const chat::AnswerSpec spec = tool ? ToolSpec(schema, /*strict=*/true) : SchemaSpec(schema);
  StatusOr<Grammar> grammar = chat::CompileAnswer(spec);
  if (!grammar.ok()) return {{"error", Message(grammar.status())}};
  const Recognizer allows(*std::move(grammar));
  Json allowed = Json::array();
  for (const std::string text : request["texts"]) {
    allowed.push_back(allows(tool ? CallWith(text) : text));
  }
  return {{"allowed", allowed}};
}

}  // namespace
}  // namespace ropewalk::grammar

int main() try {
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << ropewalk::grammar::Answer(ropewalk::grammar::Json::parse(line)) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
