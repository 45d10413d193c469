// Qwen's XML form, Gemma 4 and Harmony.
#include "tests/server/api/answer_fixture.h"

namespace ropewalk::server::api {
namespace {

using grammar::Recognizer;

// A state for each of the path's lengths would be too complex, and then nothing would be enforced.
constexpr std::string_view kEditSchema = R"({"properties": {
    "path": {"type": "string", "maxLength": 50000}, "line": {"type": "integer", "minimum": 1},
    "Force": {"type": "boolean"}, "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    "id": {"type": ["string", "integer"], "minimum": 10}, "mode": {"enum": ["a b", "7"]},
    "tags": {"type": "array", "items": {"type": "object"}}, "x:y": {"const": {"k": ["v", {}]}},
    "code": {"type": "string", "minLength": 2, "maxLength": 3}}, "required": ["path"]})";

chat::AnswerSpec StyleSpec(chat::CallStyle style, chat::ToolChoice choice = {},
                           chat::Reasoning reasoning = chat::Reasoning::kNone,
                           grammar::OutputFormat format = {}) {
  chat::ReasoningTags tags = {"<think>", "</think>", "\n\n"};
  if (style == chat::CallStyle::kGemma) tags = {"<|channel>thought", "<channel|>", "", true};
  if (style == chat::CallStyle::kHarmony) tags = {"<|start|>", "<|end|>", "", true};
  chat::AnswerSpec spec{std::move(format),
                        {{"edit", std::string(kEditSchema)}, {"now", R"({"properties": {}})"}},
                        std::move(choice),
                        {reasoning, tags, style}};
  chat::ChooseOpeners(spec);
  return spec;
}

chat::AnswerSpec WithoutTools(chat::AnswerSpec spec) {
  spec.tools.clear();
  spec.syntax.openers.clear();
  return spec;
}

std::string XmlCall(std::string_view name, const Calls& parameters) {
  std::string call = fmt::format("<tool_call>\n<function={}>\n", name);
  for (const auto& [key, value] : parameters) {
    call += fmt::format("<parameter={}>\n{}\n</parameter>\n", key, value);
  }
  return call + "</function>\n</tool_call>";
}

using XmlTest = AnswerFixture;

TEST_F(XmlTest, ValuesGetTheTypesOfTheirSchemas) {
  const chat::AnswerSpec spec = StyleSpec(chat::CallStyle::kQwenXml, {}, chat::Reasoning::kOpen);
  const std::string first = XmlCall("edit", {{"path", "12"},
                                             {"line", "12"},
                                             {"Force", "True"},
                                             {"note", "None"},
                                             {"id", "12"},
                                             {"mode", "7"},
                                             {"tags", R"([{"a": "\n"}])"}});
  const std::string second =
      XmlCall("edit", {{"path", ""}, {"Force", "false"}, {"note", "nullish"}, {"id", "1.5"}});
  Expect(spec, "Hm\n</think>\n\nSure.\n\n" + first + "\n" + second + "\n" + XmlCall("now", {}),
         "Hm", "Sure.",
         {{"edit", R"({"path":"12","line":12,"Force":true,"note":null,"id":12,"mode":"7",)"
                   R"("tags":[{"a": "\n"}]})"},
          {"edit", R"({"path":"","Force":false,"note":"nullish","id":"1.5"})"},
          {"now", "{}"}});
}

TEST_F(XmlTest, AStringKeepsItsBlanksAndTags) {
  Expect(StyleSpec(chat::CallStyle::kQwenXml),
         XmlCall("edit", {{"path", "\n é\"\\</parameter>\n</function>\n</param\t\n"}}), "", "",
         {{"edit", R"({"path":"\n é\"\\</parameter>\n</function>\n</param\t\n"})"}});
}

TEST_F(XmlTest, AStringIsSentBeforeItEnds) {
  const std::string start = "<tool_call>\n<function=edit>\n<parameter=path>\n[1\n</pa";
  const ChoicePiece sent = Decode(StyleSpec(chat::CallStyle::kQwenXml), start, 0, start.size());
  EXPECT_EQ(sent.tool_calls.at(0).arguments, R"({"path":"[1)");
}

TEST_F(XmlTest, TheFirstTagMayBeLeftOut) {
  Expect(StyleSpec(chat::CallStyle::kQwenXml), "Well.\n<function=now>\n</function>\n</tool_call>",
         "", "Well.", {{"now", "{}"}});
}

TEST_F(XmlTest, TheGrammarEnforcesTheSchema) {
  const Recognizer allows(StyleSpec(chat::CallStyle::kQwenXml));
  const auto with = [&](const char* key, const char* value) {
    return allows(XmlCall("edit", {{"path", "p"}, {key, value}}));
  };
  EXPECT_TRUE(with("code", "é<") && with("code", "\n</") && with("id", "a3"));
  // "3" would be a valid string, but is read as a number that is too small.
  for (const auto& [key, value] : Calls{{"id", "3"},
                                        {"line", "0"},
                                        {"line", "a"},
                                        {"mode", "a"},
                                        {"code", "a"},
                                        {"code", "\n</p"},
                                        {"other", "1"}}) {
    EXPECT_FALSE(with(key.c_str(), value.c_str())) << key << " " << value;
  }
  EXPECT_FALSE(allows(XmlCall("edit", {})));
  EXPECT_FALSE(allows(XmlCall("edit", {{"path", "a\n</parameter>b"}})));
}

TEST_F(XmlTest, APatternThatIsTooComplexLeavesTheTypes) {
  chat::AnswerSpec spec = StyleSpec(chat::CallStyle::kQwenXml);
  spec.tools = {{"f", R"({"properties": {"s": {"type": "string", "pattern": "a.{40}$"},
                          "n": {"type": "integer"}}})"}};
  chat::ChooseOpeners(spec);
  Expect(spec, XmlCall("f", {{"n", "1"}, {"s", "2"}}), "", "", {{"f", R"({"n":1,"s":"2"})"}});
  EXPECT_FALSE(Recognizer(spec)(XmlCall("f", {{"n", "1 2"}})));
}

TEST_F(XmlTest, ASchemaThatIsTooComplexStillGivesValidJson) {
  std::string choices = "{}";
  for (int i = 0; i < 30; ++i) choices += R"(, {"anyOf": [{}, {}]})";
  chat::AnswerSpec spec = StyleSpec(chat::CallStyle::kQwenXml);
  spec.tools = {{"f", R"({"allOf": [)" + choices + "]}"}};
  chat::ChooseOpeners(spec);
  Expect(spec, XmlCall("f", {{"n", "1"}, {"m", "1 2"}}), "", "", {{"f", R"({"n":1,"m":"1 2"})"}});
  EXPECT_EQ(
      chat::CompileAnswer(spec)->warnings,
      std::vector<std::string>{
          "not enforced in the parameters of the tool \"f\": all of it, as it is too complex"});
}

// ' stands for the quote tag.
std::string GemmaCall(std::string_view call) {
  std::string text = "<|tool_call>call:";
  for (const char c : call) text += c == '\'' ? std::string(chat::kGemmaQuote) : std::string(1, c);
  return text + "<tool_call|>";
}

using GemmaTest = AnswerFixture;

TEST_F(GemmaTest, ArgumentsBecomeJson) {
  const std::string call = GemmaCall(
      "edit{Force:true,line: 3,note:None,path:'é\"}\n<|\"|<tool_call|>',"
      "tags:[{a b:[1.5,'N'],'c:':{}}, {}],'x:y':{k:['v',{}]}}");
  Expect(StyleSpec(chat::CallStyle::kGemma, {}, chat::Reasoning::kMayOpen),
         "<|channel>thought\nHm.\n<channel|>Sure." + call + GemmaCall("now{}"), "Hm.", "Sure.",
         {{"edit", R"({"Force":true,"line":3,"note":null,"path":"é\"}\n<|\"|<tool_call|>",)"
                   R"("tags":[{"a b":[1.5,"N"],"c:":{}},{}],"x:y":{"k":["v",{}]}})"},
          {"now", "{}"}});
}

TEST_F(GemmaTest, TheGrammarEnforcesTheSchema) {
  const Recognizer allows(StyleSpec(chat::CallStyle::kGemma, {.parallel = false}));
  EXPECT_TRUE(allows(GemmaCall("edit{code:'<|',Force:false,mode:'a b',path:''}")));
  EXPECT_TRUE(allows(GemmaCall("edit{path:'',line:1}")));
  for (const char* wrong : {"edit{path:'',path:''}", "edit{line:0,path:''}", "edit{path:\"a\"}",
                            "edit{path:'a'b'}", "edit{code:'abcd',path:''}", "edit{}", "no{}"}) {
    EXPECT_FALSE(allows(GemmaCall(wrong))) << wrong;
  }
  EXPECT_FALSE(allows(GemmaCall("now{}") + GemmaCall("now{}")));
  EXPECT_FALSE(allows("a<channel|>"));
  EXPECT_FALSE(Recognizer(StyleSpec(chat::CallStyle::kGemma, {}, chat::Reasoning::kForbidden))(
      "<|channel>a"));
}

TEST_F(GemmaTest, StrayThoughtsStayOutOfTheTextButNotOutOfAFormat) {
  const ChoicePiece stray = Decode(WithoutTools(StyleSpec(chat::CallStyle::kGemma)),
                                   "a<|channel>thought\nlate<channel|>b<channel|>");
  EXPECT_EQ(stray.text, "ab");
  EXPECT_EQ(stray.reasoning, "");
  const std::string json = R"({"a": "<channel|>"})";
  Expect(StyleSpec(chat::CallStyle::kGemma, {}, chat::Reasoning::kMayOpen,
                   {grammar::OutputFormat::Kind::kJsonObject}),
         "<|channel>thought\nHm<channel|>" + json, "Hm", json, {});
}

class HarmonyTest : public AnswerFixture {
 protected:
  static chat::AnswerSpec Harmony(chat::ToolChoice choice = {},
                                  chat::Reasoning reasoning = chat::Reasoning::kMayOpen,
                                  grammar::OutputFormat format = {}) {
    return StyleSpec(chat::CallStyle::kHarmony, std::move(choice), reasoning, std::move(format));
  }

  const std::string next_ = "<|end|><|start|>assistant";
  const std::string analysis_ = "<|channel|>analysis<|message|>Hm." + next_;
  const std::string preamble_ = "<|channel|>commentary<|message|>Wait." + next_;
  const std::string final_ = "<|channel|>final<|message|>";
  const std::string call_ = "<|channel|>commentary to=functions.now <|constrain|>json<|message|>{}";
};

TEST_F(HarmonyTest, ChannelsAreReasoningTextAndCalls) {
  Expect(Harmony(), analysis_ + final_ + " a <|b\n", "Hm.", " a <|b\n", {});
  Expect(Harmony(), analysis_ + preamble_ + call_, "Hm.", "Wait.", {{"now", "{}"}});
  Expect(Harmony(), preamble_ + final_ + "No.", "", "Wait.\n\nNo.", {});
  const std::string arguments = R"({"path": "<|end|>}"})";
  for (const char* header :
       {" to=functions.edit<|channel|>commentary json", "<|channel|>analysis to=functions.edit"}) {
    Expect(Harmony({Mode::kRequired}), analysis_ + header + "<|message|>" + arguments, "Hm.", "",
           {{"edit", arguments}});
  }
}

TEST_F(HarmonyTest, AFormatAppliesToTheFinalChannel) {
  const chat::AnswerSpec spec =
      Harmony({}, chat::Reasoning::kMayOpen, {grammar::OutputFormat::Kind::kJsonObject});
  const std::string json = R"({"a": "<|end|>"})";
  Expect(spec, analysis_ + "<|channel|>final <|constrain|>json<|message|>" + json, "Hm.", json, {});
  Expect(spec, analysis_ + call_, "Hm.", "", {{"now", "{}"}});
  EXPECT_FALSE(Recognizer(spec)(final_ + "a") || Recognizer(spec)(preamble_ + call_));
}

TEST_F(HarmonyTest, TheGrammarEnforcesTheChoice) {
  EXPECT_FALSE(Recognizer(Harmony())(call_ + next_ + call_));
  EXPECT_FALSE(Recognizer(Harmony())(final_ + "a" + next_ + call_));
  EXPECT_FALSE(Recognizer(Harmony())("<|channel|>commentary to=functions.edit<|message|>{}"));
  EXPECT_FALSE(Recognizer(Harmony({Mode::kNone}))(call_));
  EXPECT_FALSE(Recognizer(Harmony({Mode::kNamed, "edit"}))(call_));
  const Recognizer required(Harmony({Mode::kRequired}));
  EXPECT_FALSE(required(final_ + "a") || required(preamble_ + call_));
  const Recognizer thoughtless(Harmony({}, chat::Reasoning::kForbidden));
  EXPECT_TRUE(thoughtless(call_) && thoughtless(final_ + "a"));
  EXPECT_FALSE(thoughtless(analysis_ + call_));
}

TEST_F(HarmonyTest, AContinuedMessageHasNoHeader) {
  Expect(Harmony({}, chat::Reasoning::kNone), "so.", "", "so.", {});
  Expect(Harmony({}, chat::Reasoning::kNone), "so." + next_ + call_, "", "so.", {{"now", "{}"}});
}

TEST_F(HarmonyTest, WithoutAGrammarOnlyWhatIsForTheUserIsText) {
  const ChoicePiece whole =
      Decode(WithoutTools(Harmony()),
             analysis_ + "<|channel|>commentary to=python code<|message|>1+1" + next_ +
                 "<|channel|>commentary to=assistant" + final_ + "Two." + next_ + analysis_);
  EXPECT_EQ(whole.reasoning, "Hm.\n\n1+1");
  EXPECT_EQ(whole.text, "Two.");
  EXPECT_TRUE(whole.tool_calls.empty());
}

}  // namespace
}  // namespace ropewalk::server::api
