// Comparisons with the `tokenizers` package are in tests/e2e/text/test_tokenizers.py.
#include "runtime/text/tokenizer/tokenizer.h"
#include "runtime/models/model.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <fstream>
#include <iterator>
#include <sstream>
#include <thread>

#include "base/file.h"
#include "tests/runtime/text/tokenizer/small_vocabulary.h"

namespace ropewalk::text {
namespace {

using Ids = std::vector<int32_t>;
using Texts = std::vector<std::string>;
using testing::ElementsAre;
using testing::HasSubstr;

class RecordedCases : public testing::TestWithParam<const char*> {};

TEST_P(RecordedCases, GiveTheRecordedIds) {
  const std::string path =
      fmt::format("{}/../shared/data/vocab/ggml-vocab-{}.gguf", ROPEWALK_SOURCE_DIR, GetParam());
  if (!std::filesystem::exists(path)) GTEST_SKIP() << path << " is absent";
  const auto tokenizer = Tokenizer::Load(**models::OpenCheckpoint(path));
  ASSERT_TRUE(tokenizer.ok()) << tokenizer.status();

  constexpr std::string_view kSeparator = "\n__ggml_vocab_test__\n";
  const std::string inputs = *ReadWholeFile(path + ".inp", 1 << 20);
  std::ifstream outputs(path + ".out");
  int cases = 0;
  size_t at = 0;
  for (std::string line; std::getline(outputs, line); ++cases) {
    const size_t end = inputs.find(kSeparator, at);
    const std::string text = inputs.substr(at, end - at);
    at = end + kSeparator.size();
    std::istringstream numbers(line);
    const Ids expected(std::istream_iterator<int32_t>(numbers), {});
    EXPECT_EQ(*(*tokenizer)->Encode(text, {.add_special = false, .parse_special = false}), expected)
        << text;
    EXPECT_EQ((*tokenizer)->Decode(expected), text);
  }
  EXPECT_GT(cases, 40);
}

INSTANTIATE_TEST_SUITE_P(Tokenizer, RecordedCases, testing::Values("gpt-2", "llama-spm", "phi-3"));

TEST(Tokenizer, NeverBuildsAControlTokenFromAMessage) {
  const auto tokenizer = *Tokenizer::FromMetadata(SmallVocabulary({"▁", "<", "s", ">", "<s"}));
  EXPECT_THAT(*tokenizer->Encode(MarkedText{"<s>", {{0, 3}}}),
              ElementsAre(kBos, kFirstPiece, kFirstPiece + 4, kFirstPiece + 3));
  EXPECT_THAT(*tokenizer->Encode(MarkedText{"<s>", {{1, 1}}}), ElementsAre(kBos));
  EXPECT_FALSE(tokenizer->Encode(MarkedText{"<s>", {{0, 4}}}).ok());
}

TEST(Tokenizer, JoinsWordsIfAPieceSpansThem) {
  const auto tokenizer = *Tokenizer::FromMetadata(SmallVocabulary({"▁", "a", "▁a", "▁a▁a"}));
  EXPECT_THAT(*tokenizer->Encode("a a"), ElementsAre(kBos, kFirstPiece + 3));
}

TEST(Tokenizer, FindsEveryEndToken) {
  formats::Metadata metadata =
      SmallVocabulary({"<|im_end|>", "<eos>", "<|file_sep|>", "<|turn|>"},
                      {kGgufUserDefined, kGgufNormal, kGgufControl, kGgufControl});
  metadata.Set("tokenizer.ggml.eot_token_id", uint32_t{kFirstPiece + 3});
  const auto tokenizer = *Tokenizer::FromMetadata(metadata);
  EXPECT_EQ(Ids(tokenizer->end_ids().begin(), tokenizer->end_ids().end()),
            (Ids{kEos, kFirstPiece, kFirstPiece + 2, kFirstPiece + 3}));
  EXPECT_TRUE(tokenizer->IsSpecial(kFirstPiece));
  EXPECT_EQ(tokenizer->template_tokens().at("eos_token"), "</s>");
}

Ids EndsAmong(const Texts& pieces) {
  const auto tokenizer = *Tokenizer::FromMetadata(SmallVocabulary(pieces));
  return {tokenizer->end_ids().begin(), tokenizer->end_ids().end()};
}

TEST(Tokenizer, EndIsAnEndTokenExceptInHarmony) {
  EXPECT_THAT(EndsAmong({"<|end|>"}), ElementsAre(kEos, kFirstPiece));
  EXPECT_THAT(EndsAmong({"<|end|>", "<|return|>", "<|call|>"}),
              ElementsAre(kEos, kFirstPiece + 1, kFirstPiece + 2));
}

TEST(Tokenizer, GemmaFourJoinsByMergesAndKeepsItsQuoteOutOfMessages) {
  formats::Metadata metadata =
      SmallVocabulary({R"(<|"|>)", "▁", "a", "b", "▁a", "ab"}, {kGgufUserDefined});
  metadata.Set("tokenizer.ggml.model", std::string("gemma4"));
  metadata.Set("tokenizer.ggml.merges", Texts{"a b", "▁ a"});  // the scores prefer the second
  metadata.Set("tokenizer.ggml.add_bos_token", false);
  const auto tokenizer = *Tokenizer::FromMetadata(metadata);
  EXPECT_THAT(*tokenizer->Encode(R"(a ab<|"|>c)"),
              ElementsAre(kBos, kFirstPiece + 2, kFirstPiece + 1, kFirstPiece + 5, kFirstPiece,
                          kFirstByte + 'c'));
  EXPECT_THAT(*tokenizer->Encode(MarkedText{R"(<|"|>)", {{0, 5}}}),
              testing::Not(testing::Contains(kFirstPiece)));
}

TEST(Tokenizer, ReadsBosAndEosThatAreTypedAsNormal) {
  formats::Metadata metadata = SmallVocabulary({});
  metadata.Set("tokenizer.ggml.token_type", Ids(kFirstPiece, kGgufNormal));
  EXPECT_THAT(*(*Tokenizer::FromMetadata(metadata))->Encode(MarkedText{"<s></s>", {}}),
              ElementsAre(kBos, kEos));
}

TEST(Tokenizer, RefusesTextThatIsNotUtf8) {
  const auto tokenizer = *Tokenizer::FromMetadata(SmallVocabulary({}));
  EXPECT_THAT(tokenizer->Encode("ab\xE2\x82").status().ToString(), HasSubstr("offset 2"));
}

formats::Metadata SmallByteLevel() {
  formats::Metadata metadata;
  metadata.Set("tokenizer.ggml.model", std::string("gpt2"));
  metadata.Set("tokenizer.ggml.pre", std::string("qwen2"));
  metadata.Set("tokenizer.ggml.tokens", Texts{"a", "Ġ", "Ġa"});
  metadata.Set("tokenizer.ggml.merges", Texts{"Ġ a"});
  return metadata;
}

TEST(Tokenizer, ServesSeveralThreads) {
  const auto tokenizer = *Tokenizer::FromMetadata(SmallByteLevel());
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&tokenizer] {
      for (int i = 0; i < 200; ++i) EXPECT_EQ(*tokenizer->Encode("a  a"), (Ids{0, 1, 2}));
    });
  }
}

std::string Refusal(formats::Metadata metadata, std::string_view key,
                    formats::MetadataValue value) {
  metadata.Set(fmt::format("tokenizer.ggml.{}", key), std::move(value));
  return Tokenizer::FromMetadata(metadata).status().ToString();
}

TEST(Tokenizer, RefusesBadOrUnsupportedMetadataByName) {
  const formats::Metadata bytes = SmallByteLevel();
  EXPECT_THAT(Refusal(bytes, "model", std::string("rwkv")), HasSubstr("'rwkv'"));
  EXPECT_THAT(Refusal(bytes, "pre", std::string("llama")), HasSubstr("'llama'"));
  EXPECT_THAT(Refusal(bytes, "pre", std::string()), HasSubstr("tokenizer.ggml.pre is missing"));
  EXPECT_THAT(Refusal(bytes, "tokens", Texts{}), HasSubstr("tokens has 0 entries"));
  EXPECT_THAT(Refusal(bytes, "tokens", uint32_t{3}), HasSubstr("tokenizer.ggml.tokens"));
  EXPECT_THAT(Refusal(bytes, "tokens", Texts{"a", "a"}), HasSubstr("0 and 1 are both 'a'"));
  EXPECT_THAT(Refusal(bytes, "tokens", Texts{"a", "\xC4"}), HasSubstr("token 1: it is not valid"));
  EXPECT_THAT(Refusal(bytes, "tokens", Texts{std::string(5000, 'a')}), HasSubstr("5000 bytes"));
  EXPECT_THAT(Refusal(bytes, "merges", Texts{"a a"}), HasSubstr("merge 0"));
  EXPECT_THAT(Refusal(bytes, "merges", Texts{""}), HasSubstr("tokenizer.ggml.merges"));
  EXPECT_THAT(Refusal(bytes, "token_type", Ids{1}), HasSubstr("1 entries for 3 tokens"));
  EXPECT_THAT(Refusal(bytes, "token_type", Ids{1, 9, 1}), HasSubstr("token_type[1] is 9"));
  EXPECT_THAT(Refusal(bytes, "eos_token_id", uint32_t{3}), HasSubstr("eos_token_id is 3"));
  EXPECT_THAT(Refusal(bytes, "add_bos_token", true), HasSubstr("bos_token_id is not"));

  const formats::Metadata pieces = SmallVocabulary({});
  EXPECT_THAT(Refusal(pieces, "scores", std::vector<float>(2)), HasSubstr("scores has 2"));
  EXPECT_THAT(Refusal(pieces, "scores", std::vector<float>(kFirstPiece, NAN)), HasSubstr("NaN"));
  EXPECT_THAT(Refusal(pieces, "remove_extra_whitespaces", true), HasSubstr("remove_extra"));
}

}  // namespace
}  // namespace ropewalk::text
