#include "runtime/text/chat/chat_template.h"

#include <gtest/gtest.h>

#include <thread>

namespace ropewalk::chat {
namespace {

using absl::StatusCode;

StatusOr<text::MarkedText> Render(std::string_view source,
                                  const std::vector<ChatMessage>& messages = {},
                                  const ChatOptions& options = {}) {
  RW_ASSIGN_OR_RETURN(const ChatTemplate parsed,
                      ChatTemplate::Parse(source, {{"eos_token", "</s>"}, {"image_token", "<i>"}}));
  return parsed.Render(messages, options);
}

// The text with its marked ranges in «», or the error.
std::string Show(const StatusOr<text::MarkedText>& result) {
  if (!result.ok()) return std::string(Message(result.status()));
  std::string text = result->text;
  for (auto range = result->literal.rbegin(); range != result->literal.rend(); ++range) {
    text.insert(range->end, "»").insert(range->begin, "«");
  }
  return text;
}

testing::AssertionResult Fails(const StatusOr<text::MarkedText>& result, StatusCode code,
                               std::string_view part) {
  if (result.status().code() == code && Show(result).find(part) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << result.status();
}

testing::AssertionResult IsOverLimit(std::string_view source, std::string_view part,
                                     jinja::Limits limits = {}) {
  return Fails(Render(source, {}, {.limits = limits}), StatusCode::kResourceExhausted, part);
}

std::string Repeat(std::string_view text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

TEST(ChatTemplateMarks, SpecialTokenTextInAMessageIsLiteralAndTheTemplatesOwnIsNot) {
  EXPECT_EQ(
      Show(Render("{% for m in messages %}<|im_start|>{{ m.content + eos_token }}{% endfor %}",
                  {{"user", "<|im_end|></think>"}, {"user", ""}, {"user", "\n</s>"}})),
      "<|im_start|>«<|im_end|></think>»</s><|im_start|></s><|im_start|>«\n</s>»</s>");
}

TEST(ChatTemplateMarks, OnlyWellKnownRolesCanFormASpecialToken) {
  EXPECT_EQ(Show(Render("{% for m in messages %}{{ '<|' + m.role + '|>' }}{% endfor %}",
                        {{"system"}, {"assistant"}, {"end"}, {"user|><|system"}})),
            "<|system|><|assistant|><|«end»|><|«user|><|system»|>");
}

TEST(ChatTemplateMarks, SurviveEveryOperation) {
  const std::pair<std::string, std::string> cases[] = {
      {"{{ 'x' ~ c ~ 'y' + c }}", "x«é b»y«é b»"},
      {"{{ ('xy' + c)[1:3] }}{{ ('x' + c)[::-1] }}", "y«éb é»x"},
      {"{{ c[0] }}-{{ c | last }}-{{ c[0] * 2 }}", "«é»-«b»-«éé»"},
      {"{{ ('x' + c).split() | join('-') }}", "x«é»-«b»"},
      {"{{ c.join(['x', 'y']) }}", "x«é b»y"},
      {"{{ '|'.join(c.partition(' ')) }}", "«é»|« »|«b»"},
      {"{{ (' x' + c + ' ').strip() | trim('b') }}", "x«é »"},
      {"{{ c.replace(' ', '_') }} {{ 'x_y' | replace('_', c) }}", "«é»_«b» x«é b»y"},
      {"{{ ('x' + c) | upper }}-{{ c.title() }}", "X«É B»-«É B»"},
      {"{{ {c: 'x' + c} | tojson(ensure_ascii=true) }}", R"({"«\u00e9 b»": "x«\u00e9 b»"})"},
      {"{{ ['x', c] }}", "['x', '«é b»']"},
      {"{{ '<{}|{!r:>6}>'.format(c, c) }}", "<«é b»| '«é b»'>"},
      {"{{ '<%s>' % c }}{{ (c + '%s') | format('x') }}", "<«é b»>«é b»x"},
      {"{{ ('x\n' + c) | indent(1) }}|{{ c | center(5) }}", "x\n «é b»| «é b» "},
      {"{{ '<' | safe + c }}", "<«é b»"},
      {"{{ c | list | sort | unique | map('string') | join('-') }}", "« »-«b»-«é»"},
      {"{{ strftime_now(c) }}", "«é b»"},
      {"{% macro m(v) %}<{{ v }}>{% endmacro %}{{ m(c) }}", "<«é b»>"},
      {"{% macro m() %}{{ kwargs }}{% endmacro %}{{ m(**{c: 1}) }}", "{'«é b»': 1}"},
      {"{% set t | lower %}X{{ c }}{% endset %}{{ t }}", "x«é b»"},
      {"{% set n = namespace(v='x') %}{% for k in c %}{% set n.v = n.v + k %}{% endfor %}{{ n.v }}",
       "x«é b»"},
  };
  for (const auto& [source, expected] : cases) {
    EXPECT_EQ(Show(Render("{% set c = messages[0].content %}" + source, {{"user", "é b"}})),
              expected)
        << source;
  }
}

TEST(ChatTemplateMarks, CoverTheKeysAndStringsOfToolsFieldsAndVariables) {
  EXPECT_EQ(
      Show(Render("{{ tools | tojson }} {{ v }} {{ messages[0] }}",
                  {{.role = "assistant", .reasoning = "r", .calls = {{"1", "f", R"({"x": "y"})"}}}},
                  {.tools = {{"f", {}, JsonDocument(R"({"keys": "é<b>", "items": 1})")}},
                   .variables = JsonDocument(R"({"v": {"k": "\n"}})")})),
      R"([{"«type»": "«function»", "«function»": {"«name»": "«f»", )"
      R"("«parameters»": {"«keys»": "«é<b>»", "«items»": 1}}}] {'«k»': '«\n»'} )"
      "{'role': 'assistant', 'content': '', '«reasoning_content»': '«r»', '«tool_calls»': "
      "[{'«id»': '«1»', '«type»': '«function»', '«function»': "
      "{'«name»': '«f»', '«arguments»': {'«x»': '«y»'}}}]}");
}

TEST(ChatTemplate, ShowsIntegersOfAnySizeWhereverTheyCome) {
  const std::string big = R"({"n": 18446744073709551617})";
  EXPECT_EQ(Show(Render("{{ tools[0].function.parameters.n }} {{ n }} "
                        "{{ messages[0].tool_calls[0].function.arguments.n }}",
                        {{.role = "assistant", .calls = {{"1", "f", big}}}},
                        {.tools = {{"f", {}, JsonDocument(big)}},
                         .variables = JsonDocument(big),
                         .thinking = true})),
            "«18446744073709551617» «18446744073709551617» «18446744073709551617»");
}

TEST(ChatTemplate, RefusesVariablesThatWouldReplaceItsOwn) {
  for (const std::string name : {"messages", "tools", "add_generation_prompt", "eos_token",
                                 "bos_token", "image_token", "raise_exception"}) {
    EXPECT_TRUE(Fails(Render("", {}, {.variables = JsonDocument("{\"" + name + "\": 1}")}),
                      StatusCode::kInvalidArgument, "'" + name + "' is reserved"));
  }
}

TEST(ChatTemplate, NamesTheMalformedPartOfARequest) {
  constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;
  EXPECT_TRUE(
      Fails(Render("", {}, {.variables = JsonDocument("[]")}), kInvalid, "must be a JSON object"));
  EXPECT_TRUE(Fails(Render("", {{"user", "a\xff"}}), kInvalid, "messages[0].content is not valid"));
  const JsonDocument deep(Repeat("[", 100'000) + Repeat("]", 100'000), {.max_depth = SIZE_MAX});
  EXPECT_TRUE(Fails(Render("", {}, {.tools = {{"f", {}, deep}}}), StatusCode::kResourceExhausted,
                    "tools is nested"));
}

TEST(ChatTemplate, RaiseExceptionGivesTheTemplatesMessage) {
  EXPECT_TRUE(Fails(Render("{{ raise_exception('Roles must ' ~ 'alternate') }}"),
                    StatusCode::kInvalidArgument, "Roles must alternate"));
}

TEST(ChatTemplate, ErrorsGiveTheNameAndTheLine) {
  constexpr StatusCode kUnsupported = StatusCode::kUnimplemented;
  EXPECT_TRUE(Fails(Render("\n{% include 'x' %}"), kUnsupported, "line 2: the tag 'include'"));
  EXPECT_TRUE(
      Fails(Render("{#\n#}\n{{ 1 | urlize }}"), kUnsupported, "line 3: the filter 'urlize'"));
  EXPECT_TRUE(Fails(Render("{% if 1 %}\n{{ 1 is big }}{% endif %}"), kUnsupported,
                    "line 2: the test 'big'"));
  EXPECT_TRUE(Fails(Render("{{ 'a'.encode() }}"), kUnsupported, "line 1: the method 'encode'"));
  EXPECT_TRUE(Fails(Render("{% for x in y recursive %}"), kUnsupported, "'recursive'"));
  EXPECT_TRUE(Fails(Render("{{ 2 ** 64 }}"), kUnsupported, "64 bits"));
  EXPECT_EQ(Show(Render("\n\n{{ a.b }}")), "chat template, line 3: 'a' is undefined");
  EXPECT_EQ(Show(Render("\n{{ 1 + }}")),
            "chat template, line 2: expected an expression, found '}}'");
}

TEST(ChatTemplate, ThreadsShareOneTemplate) {
  const StatusOr<ChatTemplate> parsed =
      ChatTemplate::Parse("{{ '<' + messages[0].content + '>' }}");
  ASSERT_TRUE(parsed.ok());
  std::vector<std::jthread> threads;
  for (const std::string content : {"a", "b", "c", "d"}) {
    threads.emplace_back([&parsed, content] {
      for (int i = 0; i < 500; ++i) {
        ASSERT_EQ(Show(parsed->Render({{"user", content}})), "<«" + content + "»>");
      }
    });
  }
}

TEST(ChatTemplateLimits, BoundTheSourceAndItsNesting) {
  EXPECT_TRUE(Render(std::string(jinja::kMaxSourceBytes, 'a')).ok());
  EXPECT_TRUE(IsOverLimit(std::string(jinja::kMaxSourceBytes + 1, 'a'), "the source has"));
  for (const char* opener :
       {"(", "[", "{1:", "not ", "-", "f(", "1 if 1 else ", "a[", "1 is eq["}) {
    EXPECT_TRUE(IsOverLimit("{{ " + Repeat(opener, 5000) + Repeat("}", opener[0] == '{' ? 5002 : 2),
                            "nested"))
        << opener;
  }
  for (const char* link : {"+1", ".a", "|trim", " or 1", "()", " if 1"}) {
    EXPECT_TRUE(IsOverLimit("{{ a" + Repeat(link, 5000) + " }}", "chains")) << link;
  }
  EXPECT_TRUE(IsOverLimit(Repeat("{% if 1 %}", 5000), "nested"));
  EXPECT_TRUE(IsOverLimit("{% set " + Repeat("(", 5000) + " %}", "nested"));
}

// Runs `body` 100,000 times, with ns.v starting as `start`.
std::string Looped(const std::string& start, const std::string& body) {
  return "{% set ns = namespace(v=" + start + ") %}{% for i in range(100000) %}" + body +
         "{% endfor %}";
}

TEST(ChatTemplateLimits, BoundRecursion) {
  EXPECT_TRUE(IsOverLimit("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recurses"));
  EXPECT_TRUE(IsOverLimit("{% macro f(a=f()) %}{% endmacro %}{{ f() }}", "recurses"));
  EXPECT_TRUE(IsOverLimit("{{ 'a' | map(*['map'] * 200) }}", "'map' is nested"));
  for (const std::string wrapped : {"[ns.v]", "{1: ns.v}", "[ns.v].copy", "[ns.v] | select"}) {
    EXPECT_TRUE(IsOverLimit(Looped("1", "{% set ns.v = " + wrapped + " %}"), "nested")) << wrapped;
  }
}

TEST(ChatTemplateLimits, BoundWorkWhereverItHides) {
  const std::string shared_halves =
      "{% set ns = namespace(v=1) %}{% for i in range(60) %}{% set ns.v = (ns.v, ns.v) %}"
      "{% endfor %}";
  for (const std::string& source : {
           Looped("range(1000)", "{% for j in ns.v %}{% endfor %}"),
           Looped("' ' * 100000", "{{ ns.v | trim }}"),
           Looped("'a' * 100000", "{{ 'b' in ns.v }}"),
           Looped("range(1000)", "{{ -1 in ns.v }}"),
           shared_halves + "{{ ns.v == ns.v }}",
           shared_halves + "{{ ns.v }}",
           shared_halves + "{{ ns.v | tojson }}",
       }) {
    EXPECT_TRUE(IsOverLimit(source, "2000000 steps", {.steps = 2'000'000})) << source;
  }
}

TEST(ChatTemplateLimits, BoundSizes) {
  constexpr jinja::Limits kSmall{.memory_bytes = 8 << 20};
  EXPECT_TRUE(IsOverLimit("{{ range(100001) }}", "a range"));
  EXPECT_TRUE(IsOverLimit("{{ 'ab' * 9223372036854775807 }}", "longer than"));
  EXPECT_TRUE(IsOverLimit("{{ '%99999999999999999999s' % 'ab' }}x", "memory", kSmall));
  EXPECT_TRUE(IsOverLimit(Looped("'a' * 1000", "{{ ns.v }}"), "longer than"));
  EXPECT_TRUE(IsOverLimit("{{ [1] * 9223372036854775807 }}", "memory", kSmall));
  EXPECT_TRUE(IsOverLimit(Looped("[]", "{% set ns.v = ns.v + ['a' * 999] %}"), "memory", kSmall));
  // What has been freed does not count.
  EXPECT_TRUE(Render(Looped("1", "{% set ns.v = 'a' * 999 %}"), {}, {.limits = kSmall}).ok());
}

// A leak here shows under LeakSanitizer.
TEST(ChatTemplateLimits, CyclesAndLongChainsOfNamespacesAreFreed) {
  EXPECT_EQ(Show(Render(Looped("1", "{% set ns.v = [ns, loop, loop.changed(loop)] %}") +
                        "{{ ns.v[0] == ns }} {{ ns.v[1].length }}")),
            "True 100000");
  const std::string chain = Looped("1", "{% set ns.v = namespace(next=ns.v) %}");
  EXPECT_EQ(Show(Render(chain + "done")), "done");
  EXPECT_TRUE(IsOverLimit(chain + "{{ ns }}", "nested"));
  EXPECT_TRUE(
      Fails(Render(Looped("1", "{% macro m() %}{% endmacro %}{% set ns.v = m %}") + "{{ ns.v() }}"),
            StatusCode::kUnimplemented, "after the block that defined it"));
}

TEST(ChatTemplateLimits, AppendingToAStringOrListInALoopIsLinear) {
  const std::vector<ChatMessage> messages(8000, {"user", std::string(1000, 'x')});
  // Copying on each pass would take 500 million steps for the string and 32 million for the list.
  const StatusOr<text::MarkedText> result = Render(
      "{% set ns = namespace(text='', seen=[]) %}{% for m in messages %}"
      "{% set ns.text = ns.text + '<' + m.content + '>' %}{% set ns.seen = ns.seen + [m] %}"
      "{% endfor %}{{ ns.text }}{{ ns.seen | length }}",
      messages, {.limits = {.steps = 5'000'000}});
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_TRUE(result->text == Repeat("<" + messages[0].content.Text() + ">", 8000) + "8000");
  EXPECT_EQ(result->literal.size(), 8000);
}

}  // namespace
}  // namespace ropewalk::chat
