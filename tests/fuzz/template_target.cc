// An input is a chat template, then a message's text, its call's arguments, a tool's
// parameters and the template's variables.
#include <fstream>

#include "base/utf8.h"
#include "runtime/text/chat/chat_template.h"
#include "tests/fuzz/target.h"

namespace ropewalk::fuzz {
namespace {

// Far below the server's, so that a runaway template costs milliseconds.
constexpr jinja::Limits kLimits{.steps = 50'000, .memory_bytes = 4 << 20};

bool Run(std::string_view input) {
  const std::vector<std::string_view> parts = SplitParts(input, 5);
  const auto parsed = chat::ChatTemplate::Parse(parts[0], {{"bos_token", "<s>"}});
  if (!Accepted(parsed.status())) return false;
  const auto prompt =
      parsed->Render({{"system", "Be brief."},
                      {.role = "user",
                       .content = std::string(parts[1]),
                       .calls = {{"1", "f", std::string(parts[2])}}}},
                     {.tools = {{"f", {}, JsonDocument(parts[3], {.max_depth = SIZE_MAX})}},
                      .variables = JsonDocument(parts[4], {.max_depth = SIZE_MAX}),
                      .now = std::chrono::system_clock::time_point(),
                      .limits = kLimits});
  if (!Accepted(prompt.status())) return false;

  Require(ValidateUtf8(prompt->text, "the prompt").ok(), "a prompt is UTF-8");
  size_t position = 0;
  for (const text::ByteRange& range : prompt->literal) {
    Require(position <= range.begin && range.begin <= range.end && range.end <= prompt->text.size(),
            "literal ranges are sorted, disjoint and inside the prompt");
    position = range.end;
  }
  return true;
}

std::vector<std::string> Seeds() {
  const std::string chat =
      "{{ bos_token }}{% for t in tools %}{{ t | tojson(indent=1) }}{% endfor %}"
      "{% for m in messages %}<|{{ m.role }}|>{{ m.content.split('</think>')[-1] | trim }}"
      "{% for c in m.tool_calls %}{{ c.function.arguments }}{% endfor %}{% endfor %}{{ think }}";
  std::vector<std::string> seeds = {JoinParts({
      chat,
      "a</think> é ",
      R"({"x":[1.5,null,"\u00e9"]})",
      R"({"items":{}})",
      R"({"think":false})",
  })};
  // The interpreter's own cases reach every tag, filter and method.
  std::ifstream cases(ROPEWALK_SOURCE_DIR "/tests/runtime/text/jinja/templates.txt");
  Require(cases.good(), "the template cases are found");
  for (std::string line; std::getline(cases, line);) {
    if (!line.empty() && line[0] != '#' && line[0] != '!') seeds.push_back(line);
  }
  return seeds;
}

}  // namespace

Target TemplateTarget() {
  return {
      .run = Run,
      .seeds = Seeds(),
      .words = SplitWords("{{ }} {% %} {%- -%} for endfor if endif macro endmacro set recursive "
                          "loop messages[1].content 9223372036854775807 -9223372036854775808 1e308 "
                          "[::-1] ** // ~ namespace( range( |join |indent( |format( '%5s' é"),
  };
}

}  // namespace ropewalk::fuzz
