// The styles whose arguments are JSON, and what all styles share.
#include "tests/server/api/answer_fixture.h"

namespace ropewalk::server::api {
namespace {

constexpr std::string_view kCity = R"({"city": "é}\"</tool_call>[TOOL_CALLS]\\"})";

chat::AnswerSpec Spec(chat::CallStyle style, chat::ToolChoice choice = {},
                      chat::Reasoning reasoning = chat::Reasoning::kNone,
                      grammar::OutputFormat format = {}) {
  chat::AnswerSpec spec{
      std::move(format),
      {{"weather", R"({"properties": {"city": {"type": "string"}}, "required": ["city"]})"},
       {"now", R"({"properties": {}})"}},
      std::move(choice),
      {reasoning, {"<think>", "</think>", "\n\n"}, style}};
  chat::ChooseOpeners(spec);
  return spec;
}

std::string QwenCall(std::string_view name, std::string_view arguments) {
  return fmt::format("<tool_call>\n{{\"name\": \"{}\", \"arguments\": {}}}\n</tool_call>", name,
                     arguments);
}

class AnswerTest : public AnswerFixture {
 protected:
  const Calls both_ = {{"weather", std::string(kCity)}, {"now", "{}"}};
  const std::string two_calls_ = QwenCall("weather", kCity) + "\n" + QwenCall("now", "{}");
};

TEST_F(AnswerTest, TwoCallsCutAtEveryByteInEachStyle) {
  for (const Mode mode : {Mode::kAuto, Mode::kRequired}) {
    Expect(Spec(chat::CallStyle::kQwen, {mode}), two_calls_, "", "", both_);
    Expect(Spec(chat::CallStyle::kMistralList, {mode}),
           fmt::format(R"([TOOL_CALLS] [{{"name": "weather", "arguments": {}, "id": "a1b2c3d4e"}},)"
                       R"( {{"name": "now", "arguments": {{}}}}])",
                       kCity),
           "", "", both_);
    Expect(Spec(chat::CallStyle::kMistralArgs, {mode}),
           fmt::format("[TOOL_CALLS]weather[ARGS]{}[TOOL_CALLS]now[ARGS]{{}}", kCity), "", "",
           both_);
    Expect(Spec(chat::CallStyle::kMistralIdArgs, {mode}),
           fmt::format("[TOOL_CALLS]weather[CALL_ID]a1b2c3d4e[ARGS]{}[TOOL_CALLS]now[ARGS]{{}}",
                       kCity),
           "", "", both_);
    for (const char* start : {"{", "<|python_tag|>{", R"({"type": "function", )"}) {
      Expect(Spec(chat::CallStyle::kLlama, {mode}),
             fmt::format(R"({}"name": "weather", "parameters": {}}})", start, kCity), "", "",
             {both_[0]});
    }
  }
}

TEST_F(AnswerTest, TextThatOnlyLooksLikeACallStaysText) {
  Expect(Spec(chat::CallStyle::kQwen), "Let me <see>.\n\n" + two_calls_, "", "Let me <see>.",
         both_);
  for (const std::string text : {" a <tool b \n", "<<tool_cal", R"({"name": "Bob"})"}) {
    Expect(Spec(chat::CallStyle::kQwen), text, "", text, {});
    Expect(Spec(chat::CallStyle::kLlama), text, "", text, {});
  }
  const chat::AnswerSpec json = Spec(chat::CallStyle::kQwen, {}, chat::Reasoning::kNone,
                                     {grammar::OutputFormat::Kind::kJsonObject});
  Expect(json, R"({"a": "<tool_call>"})", "", R"({"a": "<tool_call>"})", {});
  Expect(json, two_calls_, "", "", both_);
}

TEST_F(AnswerTest, ReasoningComesApartAndMayQuoteACall) {
  const std::string thought = "Use " + two_calls_ + " </thin>?";
  Expect(Spec(chat::CallStyle::kQwen, {Mode::kRequired}, chat::Reasoning::kMayOpen),
         "<think>\n" + thought + "\n</think>\n\n" + two_calls_, thought, "", both_);
  const chat::AnswerSpec open = Spec(chat::CallStyle::kQwen, {}, chat::Reasoning::kOpen);
  Expect(open, "Hm.\n</think>\n\n  Yes", "Hm.", "  Yes", {});
  const chat::AnswerSpec optional = Spec(chat::CallStyle::kQwen, {}, chat::Reasoning::kMayOpen);
  Expect(optional, "\nNo <think> here", "", "\nNo <think> here", {});
  Expect(Spec(chat::CallStyle::kQwen, {Mode::kNone}, chat::Reasoning::kOpen,
              {grammar::OutputFormat::Kind::kRegex, "\na"}),
         "</think>\n\n\na", "", "\na", {});
}

TEST_F(AnswerTest, TheGrammarEnforcesTheChoice) {
  const std::string one_call = QwenCall("now", "{}");
  const grammar::Recognizer automatic(Spec(chat::CallStyle::kQwen));
  for (const std::string& wrong : {QwenCall("other", "{}"), QwenCall("weather", "{}"),
                                   one_call + "text", std::string("a</tool_call>")}) {
    EXPECT_FALSE(automatic(wrong)) << wrong;
  }
  EXPECT_FALSE(grammar::Recognizer(Spec(chat::CallStyle::kQwen, {Mode::kRequired}))("text"));
  EXPECT_FALSE(grammar::Recognizer(Spec(chat::CallStyle::kQwen, {Mode::kNone}))("a" + one_call));
  EXPECT_FALSE(grammar::Recognizer(Spec(chat::CallStyle::kLlama, {Mode::kNone}))(
      R"({"name": "now", "parameters": {}})"));
  const grammar::Recognizer named(Spec(chat::CallStyle::kQwen, {Mode::kNamed, "now"}));
  EXPECT_TRUE(named(one_call));
  EXPECT_FALSE(named(QwenCall("weather", kCity)) || named(one_call + one_call));
  const grammar::Recognizer single(Spec(chat::CallStyle::kQwen, {.parallel = false}));
  EXPECT_TRUE(single(one_call));
  EXPECT_FALSE(single(two_calls_));
  EXPECT_FALSE(grammar::Recognizer(Spec(chat::CallStyle::kQwen, {}, chat::Reasoning::kForbidden))(
      "\n<think>a"));
}

TEST_F(AnswerTest, StopStringsApplyToTheTextAlone) {
  stops_ = {"city", "Hm"};
  const chat::AnswerSpec spec = Spec(chat::CallStyle::kQwen, {}, chat::Reasoning::kOpen);
  Expect(spec, "Hm</think>A cit" + two_calls_, "Hm", "A cit", both_);
  const ChoicePiece cut = Decode(spec, "</think>A city" + two_calls_);
  EXPECT_EQ(cut.text, "A ");
  EXPECT_EQ(cut.stop_string, "city");
  EXPECT_EQ(cut.finish_reason, engine::FinishReason::kStop);
  EXPECT_TRUE(cut.tool_calls.empty());
}

}  // namespace
}  // namespace ropewalk::server::api
