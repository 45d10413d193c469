// For tests/full: reads one JSON request a line, and answers each with a line of JSON.
#include <exception>
#include <iostream>
#include <string>

#include "runtime/text/jinja/operations.h"
#include "tests/runtime/text/jinja/json_request.h"

namespace ropewalk::jinja {
namespace {

Text Answer(JsonView request) {
  const StatusOr<text::MarkedText> result = RenderRequest(request["template"].String(), request);
  Dict answer;
  if (result.ok()) {
    Vector<Value> ranges;
    for (const auto [begin, end] : result->literal) {
      ranges.emplace_back(List({static_cast<int64_t>(begin), static_cast<int64_t>(end)}));
    }
    answer.Set(Text("text"), Text(result->text));
    answer.Set(Text("literal"), List(std::move(ranges)));
  } else {
    answer.Set(Text("error"), Text(Message(result.status())));
  }
  return WriteJson(answer, {.item_separator = Text(","), .key_separator = Text(":")});
}

}  // namespace
}  // namespace ropewalk::jinja

int main() try {
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << ropewalk::jinja::Answer(ropewalk::JsonDocument(line).root()).view() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
