// Answers as real models write them, a byte at a time, through both the grammar and the decoder.
#include <gtest/gtest.h>

#include <set>

#include "runtime/text/tools/answer_grammar.h"
#include "server/generation/answer_constraint.h"
#include "server/generation/choice_decoder.h"
#include "tests/runtime/text/grammar/matching.h"

namespace ropewalk {
namespace {

using Mode = ToolChoice::Mode;
using Calls = std::vector<std::pair<std::string, std::string>>;

constexpr std::string_view kCity = R"({"city": "é}\"</tool_call>[TOOL_CALLS]\\"})";

AnswerSpec Spec(CallStyle style, ToolChoice choice = {}, Reasoning reasoning = Reasoning::kNone,
                OutputFormat format = {}) {
  AnswerSpec spec{
      std::move(format),
      {{"weather", R"({"properties": {"city": {"type": "string"}}, "required": ["city"]})"},
       {"now", R"({"properties": {}})"}},
      std::move(choice),
      {reasoning, {"<think>", "</think>", "\n\n"}, style}};
  ChooseOpeners(spec);
  return spec;
}

std::string QwenCall(std::string_view name, std::string_view arguments) {
  return fmt::format("<tool_call>\n{{\"name\": \"{}\", \"arguments\": {}}}\n</tool_call>", name,
                     arguments);
}

class AnswerTest : public testing::Test {
 protected:
  // Decodes `text` and an end token. The first `resumed` tokens were sent by another server.
  ChoicePiece Decode(const AnswerSpec& spec, std::string_view text, size_t resumed, size_t until) {
    std::vector<TokenId> ids;
    for (const unsigned char byte : text) ids.push_back(kFirstByte + byte);
    ids.push_back(kEos);
    const auto rules = std::make_shared<AnswerRules>(AnswerRules{spec.syntax, {}, {kEos}, {kEos}});
    ChoiceDecoder decoder(*tokenizer_, {{.prompt = {kFirstByte + 'a'}}, rules}, stops_);
    EXPECT_TRUE(decoder.Resume(std::span(ids).first(resumed)).ok());
    ChoicePiece whole;
    for (size_t i = resumed; i < std::min(until, ids.size()) && !whole.finish_reason; ++i) {
      Append(decoder.Decode({.tokens = {{ids[i]}}}).value(), whole);
    }
    return whole;
  }
  ChoicePiece Decode(const AnswerSpec& spec, std::string_view text) {
    return Decode(spec, text, 0, text.size() + 1);
  }

  void Expect(const AnswerSpec& spec, const std::string& answer, const std::string& reasoning,
              const std::string& text, const Calls& calls) {
    SCOPED_TRACE(answer);
    EXPECT_TRUE(grammar::Recognizer(spec)(answer));
    const ChoicePiece whole = Decode(spec, answer);
    EXPECT_EQ(whole.reasoning, reasoning);
    EXPECT_EQ(whole.text, text);
    EXPECT_EQ(whole.finish_reason, calls.empty() ? FinishReason::kStop : FinishReason::kToolCalls);
    Calls found;
    std::set<std::string> ids;
    for (const ToolCallDelta& call : whole.tool_calls) {
      EXPECT_EQ(call.index, found.size());
      EXPECT_TRUE(call.id.starts_with("call_") && ids.insert(call.id).second);
      found.emplace_back(call.name, call.arguments);
    }
    EXPECT_EQ(found, calls);
    for (size_t cut = 0; cut <= answer.size(); ++cut) {
      ChoicePiece joined = Decode(spec, answer, 0, cut);
      Append(Decode(spec, answer, cut, answer.size() + 1), joined);
      ASSERT_TRUE(joined.reasoning == reasoning && joined.text == text &&
                  joined.tool_calls == whole.tool_calls)
          << "resumed after " << cut;
    }
  }

  const std::unique_ptr<Tokenizer> tokenizer_ =
      Tokenizer::FromMetadata(SmallVocabulary({})).value();
  std::vector<std::string> stops_;
  const Calls both_ = {{"weather", std::string(kCity)}, {"now", "{}"}};
  const std::string two_calls_ = QwenCall("weather", kCity) + "\n" + QwenCall("now", "{}");
};

TEST_F(AnswerTest, TwoCallsCutAtEveryByteInEachStyle) {
  for (const Mode mode : {Mode::kAuto, Mode::kRequired}) {
    Expect(Spec(CallStyle::kQwen, {mode}), two_calls_, "", "", both_);
    Expect(Spec(CallStyle::kMistralList, {mode}),
           fmt::format(R"([TOOL_CALLS] [{{"name": "weather", "arguments": {}, "id": "a1b2c3d4e"}},)"
                       R"( {{"name": "now", "arguments": {{}}}}])",
                       kCity),
           "", "", both_);
    Expect(Spec(CallStyle::kMistralArgs, {mode}),
           fmt::format("[TOOL_CALLS]weather[ARGS]{}[TOOL_CALLS]now[ARGS]{{}}", kCity), "", "",
           both_);
    Expect(Spec(CallStyle::kMistralIdArgs, {mode}),
           fmt::format("[TOOL_CALLS]weather[CALL_ID]a1b2c3d4e[ARGS]{}[TOOL_CALLS]now[ARGS]{{}}",
                       kCity),
           "", "", both_);
    for (const char* start : {"{", "<|python_tag|>{", R"({"type": "function", )"}) {
      Expect(Spec(CallStyle::kLlama, {mode}),
             fmt::format(R"({}"name": "weather", "parameters": {}}})", start, kCity), "", "",
             {both_[0]});
    }
  }
}

TEST_F(AnswerTest, TextThatOnlyLooksLikeACallStaysText) {
  Expect(Spec(CallStyle::kQwen), "Let me <see>.\n\n" + two_calls_, "", "Let me <see>.", both_);
  for (const std::string text : {" a <tool b \n", "<<tool_cal", R"({"name": "Bob"})"}) {
    Expect(Spec(CallStyle::kQwen), text, "", text, {});
    Expect(Spec(CallStyle::kLlama), text, "", text, {});
  }
  const AnswerSpec json =
      Spec(CallStyle::kQwen, {}, Reasoning::kNone, {OutputFormat::Kind::kJsonObject});
  Expect(json, R"({"a": "<tool_call>"})", "", R"({"a": "<tool_call>"})", {});
  Expect(json, two_calls_, "", "", both_);
}

TEST_F(AnswerTest, ReasoningComesApartAndMayQuoteACall) {
  const std::string thought = "Use " + two_calls_ + " </thin>?";
  Expect(Spec(CallStyle::kQwen, {Mode::kRequired}, Reasoning::kMayOpen),
         "<think>\n" + thought + "\n</think>\n\n" + two_calls_, thought, "", both_);
  const AnswerSpec open = Spec(CallStyle::kQwen, {}, Reasoning::kOpen);
  Expect(open, "Hm.\n</think>\n\n  Yes", "Hm.", "  Yes", {});
  const AnswerSpec optional = Spec(CallStyle::kQwen, {}, Reasoning::kMayOpen);
  Expect(optional, "\nNo <think> here", "", "\nNo <think> here", {});
  Expect(
      Spec(CallStyle::kQwen, {Mode::kNone}, Reasoning::kOpen, {OutputFormat::Kind::kRegex, "\na"}),
      "</think>\n\n\na", "", "\na", {});
}

TEST_F(AnswerTest, TheGrammarEnforcesTheChoice) {
  const std::string one_call = QwenCall("now", "{}");
  const grammar::Recognizer automatic(Spec(CallStyle::kQwen));
  for (const std::string& wrong : {QwenCall("other", "{}"), QwenCall("weather", "{}"),
                                   one_call + "text", std::string("a</tool_call>")}) {
    EXPECT_FALSE(automatic(wrong)) << wrong;
  }
  EXPECT_FALSE(grammar::Recognizer(Spec(CallStyle::kQwen, {Mode::kRequired}))("text"));
  EXPECT_FALSE(grammar::Recognizer(Spec(CallStyle::kQwen, {Mode::kNone}))("a" + one_call));
  EXPECT_FALSE(grammar::Recognizer(Spec(CallStyle::kLlama, {Mode::kNone}))(
      R"({"name": "now", "parameters": {}})"));
  const grammar::Recognizer named(Spec(CallStyle::kQwen, {Mode::kNamed, "now"}));
  EXPECT_TRUE(named(one_call));
  EXPECT_FALSE(named(QwenCall("weather", kCity)) || named(one_call + one_call));
  const grammar::Recognizer single(Spec(CallStyle::kQwen, {.parallel = false}));
  EXPECT_TRUE(single(one_call));
  EXPECT_FALSE(single(two_calls_));
  EXPECT_FALSE(
      grammar::Recognizer(Spec(CallStyle::kQwen, {}, Reasoning::kForbidden))("\n<think>a"));
}

TEST_F(AnswerTest, StopStringsApplyToTheTextAlone) {
  stops_ = {"city", "Hm"};
  const AnswerSpec spec = Spec(CallStyle::kQwen, {}, Reasoning::kOpen);
  Expect(spec, "Hm</think>A cit" + two_calls_, "Hm", "A cit", both_);
  const ChoicePiece cut = Decode(spec, "</think>A city" + two_calls_);
  EXPECT_EQ(cut.text, "A ");
  EXPECT_EQ(cut.stop_string, "city");
  EXPECT_EQ(cut.finish_reason, FinishReason::kStop);
  EXPECT_TRUE(cut.tool_calls.empty());
}

}  // namespace
}  // namespace ropewalk
