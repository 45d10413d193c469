// Tests on expected.json, which holds what transformers renders for each of templates.txt.
#include <gtest/gtest.h>

#include <fstream>
#include <random>
#include <sstream>

#include "runtime/text/jinja/operations.h"
#include "runtime/text/jinja/unicode.h"
#include "tests/runtime/text/jinja/json_request.h"

namespace ropewalk::jinja {
namespace {

class JinjaOracle : public testing::Test {
 protected:
  void SetUp() override {
    std::stringstream json;
    json << std::ifstream(ROPEWALK_SOURCE_DIR "/tests/runtime/text/jinja/expected.json").rdbuf();
    file_ = JsonDocument(json.str());
    cases_ = file_.root()["cases"].Items();
    ASSERT_GT(cases_.size(), 100);
  }

  std::string Source(size_t index) const { return cases_[index].Items()[0].String(); }

  JsonDocument file_;
  std::vector<JsonView> cases_;
};

TEST_F(JinjaOracle, RendersWhatTransformersRendersAndFailsWhereItFails) {
  for (size_t i = 0; i < cases_.size(); ++i) {
    SCOPED_TRACE(Source(i));
    const JsonView expected = cases_[i].Items()[1];
    const StatusOr<text::MarkedText> result = RenderRequest(Source(i), file_.root()["request"]);
    EXPECT_EQ(result.ok(), expected.given()) << result.status();
    EXPECT_EQ(result.ok() ? result->text : "", expected.String());
  }
}

TEST_F(JinjaOracle, MutatedTemplatesGiveAnErrorOrWellFormedText) {
  const std::vector<std::string> extremes = {"9223372036854775807",
                                             "(-9223372036854775807 - 1)",
                                             "-1",
                                             "0",
                                             "1e308",
                                             "''",
                                             "none",
                                             "[]",
                                             "('nan' | float)",
                                             "messages"};
  std::mt19937 random(1);
  int rendered = 0;
  for (int round = 0; round < 20'000; ++round) {
    std::string source = Source(random() % cases_.size());
    for (int edits = 1 + random() % 2; edits > 0; --edits) {
      const size_t at = random() % (source.size() + 1);
      const size_t digit = source.find_first_of("0123456789", at);
      if (random() % 2 == 0 && digit != std::string::npos) {
        source.replace(digit, 1, extremes[random() % extremes.size()]);
      } else {
        const std::string donor = Source(random() % cases_.size());
        const size_t removed = random() % 6;
        const size_t from = random() % donor.size();
        source.replace(at, removed, donor, from, random() % 12);
      }
    }
    const StatusOr<text::MarkedText> result =
        RenderRequest(source, file_.root()["request"], {.steps = 20'000});
    if (!result.ok()) {
      ASSERT_NE(Message(result.status()).find("chat template"), std::string::npos) << source;
      continue;
    }
    ++rendered;
    size_t previous_end = 0;
    for (const auto [begin, end] : result->literal) {
      ASSERT_TRUE(previous_end <= begin && begin < end && end <= result->text.size()) << source;
      ASSERT_NO_THROW(RequireUtf8(result->text.substr(begin, end - begin), "a range")) << source;
      previous_end = end;
    }
    ASSERT_NO_THROW(RequireUtf8(result->text, "the text")) << source;
  }
  EXPECT_GT(rendered, 2000) << "too few mutants get past the parser to test the rest";
}

}  // namespace
}  // namespace ropewalk::jinja
