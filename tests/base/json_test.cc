#include "base/json.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

namespace ropewalk {
namespace {

TEST(Json, KeepsTheOrderOfKeysAndTheSpellingOfNumbers) {
  JsonDocument document(R"({ "z": [1.50, -0, 1e2, 123456789012345678901234567890], "a": {},
                             "\u00e9\"": [[], null, true] })");
  EXPECT_EQ(document.root().Text(),
            R"({"z":[1.50,0,1e2,123456789012345678901234567890],"a":{},"é\"":[[],null,true]})");
}

TEST(Json, TheFirstErrorStaysAndNamesItsPath) {
  JsonDocument document(R"({"a": 1, "a": [{"b": [0]}, {"x": {"y": 1}, "b": [0, "c"]}]})");
  const JsonView root = document.root();
  EXPECT_EQ(root["a"].Items()[1]["b"].Items()[1].Int(), std::nullopt);
  root["lacking"]["deeper"].Required();
  EXPECT_EQ(Message(document.status()), "a[1].b[1] is a string, but must be a number");
  EXPECT_EQ(FaultyField(document.status()), "a[1].b[1]");
}

TEST(Json, AWholeNumberMayHaveAFractionIfThatLosesNothing) {
  JsonDocument document("[7.0, 18446744073709551615, 9007199254740993.0]");
  const std::vector<JsonView> items = document.root().Items();
  EXPECT_EQ(items[0].Int(), 7);
  EXPECT_EQ(items[0].Bits(), uint64_t{7});
  EXPECT_EQ(items[1].Bits(), UINT64_MAX);
  EXPECT_EQ(items[2].Bits(), std::nullopt);
}

TEST(Json, NestsToTheLimitAndNoFurther) {
  const auto nested = [](size_t depth) {
    return std::string(depth, '[') + std::string(depth, ']');
  };
  EXPECT_TRUE(JsonDocument(nested(JsonRules().max_depth)).status().ok());
  EXPECT_FALSE(JsonDocument(nested(JsonRules().max_depth + 1)).status().ok());
}

TEST(Json, ACopyOfAPartOutlastsItsDocument) {
  const JsonDocument copy =
      JsonDocument(R"({"a": "x", "b": {"c": [1.50, "d"], "e": {}}, "f": "y"})")
          .root()["b"]
          .ObjectCopy();
  EXPECT_EQ(copy.root().Text(), R"({"c":[1.50,"d"],"e":{}})");
}

TEST(Json, ATreeIsWhatTheLibraryReads) {
  const std::string text = R"({"z": 1, "a": [-1, 18446744073709551615, 18446744073709551616, 1e2,
    -1e-999, 4.9e-324, null, false, "\u0000"], "z": {"": {}}})";
  EXPECT_EQ(JsonDocument(text).root().Tree().dump(), JsonTree::parse(text).dump());
}

TEST(Json, EmbeddedJsonHasKeysToTheLimitAndNoMore) {
  std::string members = R"("0": 0)";
  for (size_t i = 1; i < kMaxJsonKeys; ++i) members += fmt::format(R"(, "{}": [0])", i);
  EXPECT_TRUE(ReadEmbeddedJson("[{" + members + "}]", "it").ok());
  EXPECT_EQ(Message(ReadEmbeddedJson("[{" + members + R"(, "": 0}])", "it").status()),
            "it has an object with more than 4096 keys");
  JsonDocument call(R"({"input": {)" + members + R"(, "": 0}})");
  call.root()["input"].ObjectText();
  EXPECT_EQ(Message(call.status()), "input has an object with more than 4096 keys");
}

}  // namespace
}  // namespace ropewalk
