// Answers as real models write them, a byte at a time, through both the grammar and the decoder.
#pragma once

#include <gtest/gtest.h>

#include <set>

#include "runtime/text/chat/answer_grammar.h"
#include "server/api/choice_decoder.h"
#include "server/api/request_plan.h"
#include "tests/runtime/text/grammar/matching.h"

namespace ropewalk::server::api {

using Mode = chat::ToolChoice::Mode;
using Calls = std::vector<std::pair<std::string, std::string>>;

class AnswerFixture : public testing::Test {
 protected:
  // Decodes `text` and an end token. The first `resumed` tokens were sent by another server.
  ChoicePiece Decode(const chat::AnswerSpec& spec, std::string_view text, size_t resumed,
                     size_t until) {
    std::vector<TokenId> ids;
    for (const unsigned char byte : text) ids.push_back(text::kFirstByte + byte);
    ids.push_back(text::kEos);
    const auto rules =
        std::make_shared<AnswerRules>(AnswerRules{spec.syntax, {}, {text::kEos}, {text::kEos}});
    ChoiceDecoder decoder(*tokenizer_, {{.prompt = {text::kFirstByte + 'a'}}, rules}, stops_);
    EXPECT_TRUE(decoder.Resume(std::span(ids).first(resumed)).ok());
    ChoicePiece whole;
    for (size_t i = resumed; i < std::min(until, ids.size()) && !whole.finish_reason; ++i) {
      Append(decoder.Decode({.tokens = {{ids[i]}}}).value(), whole);
    }
    return whole;
  }
  ChoicePiece Decode(const chat::AnswerSpec& spec, std::string_view text) {
    return Decode(spec, text, 0, text.size() + 1);
  }

  void Expect(const chat::AnswerSpec& spec, const std::string& answer, const std::string& reasoning,
              const std::string& text, const Calls& calls) {
    SCOPED_TRACE(answer);
    EXPECT_TRUE(grammar::Recognizer(spec)(answer));
    const ChoicePiece whole = Decode(spec, answer);
    EXPECT_EQ(whole.reasoning, reasoning);
    EXPECT_EQ(whole.text, text);
    EXPECT_EQ(whole.finish_reason,
              calls.empty() ? engine::FinishReason::kStop : engine::FinishReason::kToolCalls);
    Calls found;
    std::set<std::string> ids;
    for (const chat::ToolCallDelta& call : whole.tool_calls) {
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

  const std::unique_ptr<text::Tokenizer> tokenizer_ =
      text::Tokenizer::FromMetadata(text::SmallVocabulary({})).value();
  std::vector<std::string> stops_;
};

}  // namespace ropewalk::server::api
