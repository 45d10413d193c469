// Which texts a format allows. tests/e2e checks generated ones with the jsonschema package.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "runtime/text/tokenizer/characters.h"
#include "runtime/text/tokenizer/pre_tokenizer.h"
#include "tests/runtime/text/grammar/matching.h"

namespace ropewalk::grammar {
namespace {

using Texts = std::vector<std::string>;
using testing::HasSubstr;

chat::AnswerSpec RegexSpec(std::string pattern) {
  return {{OutputFormat::Kind::kRegex, std::move(pattern)}};
}

std::string Complaint(const chat::AnswerSpec& spec) {
  return std::string(Message(chat::CompileAnswer(spec).status()));
}

void Expect(const std::string& schema, const Texts& allowed, const Texts& refused) {
  ASSERT_EQ(Complaint(SchemaSpec(schema)), "") << schema;
  const Recognizer allows(SchemaSpec(schema));
  for (const std::string& text : allowed) EXPECT_TRUE(allows(text)) << schema << " with " << text;
  for (const std::string& text : refused) EXPECT_FALSE(allows(text)) << schema << " with " << text;
}

std::string Pick(std::mt19937& random, const Texts& texts) {
  return texts[random() % texts.size()];
}

std::string RandomPattern(std::mt19937& random, int depth) {
  std::string pattern;
  for (int parts = 1 + static_cast<int>(random() % 3); parts > 0; --parts) {
    if (depth > 0 && random() % 3 == 0) {
      pattern += "(?:" + RandomPattern(random, depth - 1) + "|";
      pattern += RandomPattern(random, depth - 1) + ")";
    } else {
      pattern += Pick(random, {"a", "b", "é", "😀", "[a1]", "[^a]", "[b-é]", "\\d", "\\p{L}", "."});
    }
    pattern += Pick(random, {"", "", "", "*", "+", "?", "{2}", "{0,2}", "{1,}", "*?"});
  }
  return pattern;
}

TEST(Pattern, MatchesWhatPcre2Does) {
  std::mt19937 random(1);
  int matches = 0;
  for (int round = 0; round < 150; ++round) {
    std::string pattern = Pick(random, {"", "", "", "(?=.*1)", "(?!a)"});
    pattern += RandomPattern(random, 1);
    if (Complaint(RegexSpec(pattern)).ends_with("no text can satisfy it")) continue;
    const Recognizer allows(RegexSpec(pattern));
    const text::Regex oracle = text::Regex::Compile("(?:" + pattern + ")(?![\\s\\S])").value();
    for (int sample = 0; sample < 100; ++sample) {
      std::string text;
      for (size_t n = 1 + random() % 4; n > 0; --n)
        text += Pick(random, {"a", "b", "1", "é", "😀"});
      const bool expected =
          text::RegexMatcher(1000).MatchAt(oracle, text, 0).value() == text.size();
      ASSERT_EQ(allows(text), expected) << pattern << " with " << text;
      matches += expected ? 1 : 0;
    }
  }
  EXPECT_GT(matches, 1000);
}

TEST(Pattern, ARangeHoldsJustItsCodePoints) {
  const std::vector<int32_t> edges = {0x7F,   0x80,   0x7FF,  0x800,   0xFC0,   0x1001,
                                      0xD7FF, 0xE000, 0xFFFF, 0x10000, 0x4003F, 0x10FFFE};
  for (const int32_t first : edges) {
    for (const int32_t last : edges) {
      if (last < first) continue;
      const Recognizer allows(RegexSpec(fmt::format("[\\u{{{:x}}}-\\u{{{:x}}}]", first, last)));
      for (const int32_t edge : edges) {
        for (const int32_t code : {edge - 1, edge, edge + 1}) {
          std::string text;
          text::AppendCodePoint(code, text);
          EXPECT_EQ(allows(text), code >= first && code <= last && ValidateUtf8(text, "").ok())
              << first << " " << last << " " << code;
        }
      }
    }
  }
}

TEST(Pattern, RefusesByName) {
  const std::pair<std::string, std::string> cases[] = {{"(a)\\1", "backreference"},
                                                       {"a\\b", "word boundary"},
                                                       {"(?<=a)b", "lookbehind"},
                                                       {"a(?=b)", "lookahead"},
                                                       {"(?i)a", "flags"},
                                                       {"a++", "possessive"},
                                                       {"[[:alpha:]]", "POSIX"},
                                                       {"\\p{Greek}", "Greek"},
                                                       {"(a", "( has no )"},
                                                       {"a)", ") has no ("},
                                                       {"[a", "[ has no ]"},
                                                       {"*", "nothing to repeat"},
                                                       {"a{3,2}", "out of order"},
                                                       {"[b-a]", "out of order"},
                                                       {"a\\", "ends too soon"},
                                                       {"\xFF", "UTF-8"},
                                                       {"a^b", "no text"},
                                                       {"a{100001}", "over 100000"},
                                                       {".*a.{40}", "too complex"},
                                                       {"((a{999}){999}){999}", "too complex"},
                                                       {"((){9999}){9999}", "too complex"},
                                                       {std::string(100, '('), "nested"}};
  for (const auto& [pattern, complaint] : cases) {
    EXPECT_THAT(Complaint(RegexSpec(pattern)), HasSubstr(complaint)) << pattern;
  }
}

TEST(Schema, NumericBoundsAgreeWithArithmetic) {
  std::mt19937 random(2);
  const auto hundredths = [&] {
    return static_cast<int>(random() % 5 == 0 ? 0 : random() % 2601) - 1300;
  };
  const auto decimal = [](int value) { return fmt::format("{}", value / 100.0); };
  for (int round = 0; round < 40; ++round) {
    const int low = round % 4 == 0 ? 0 : hundredths();
    const int high = low + 600 + static_cast<int>(random() % 1000);
    const bool open = round % 2 == 0;
    const bool whole = round % 3 == 0;
    const int step = std::array{1, 1, 25, 300, 7}[round % 5];
    const std::string schema = fmt::format(
        R"({{"type": "{}", "{}": {}, "{}": {}, "multipleOf": {}}})",
        whole && step != 7 ? "integer" : "number", open ? "exclusiveMinimum" : "minimum",
        decimal(low), open ? "exclusiveMaximum" : "maximum", decimal(high), decimal(step));
    const Recognizer allows(SchemaSpec(schema));
    for (int value = -1400; value <= 3000; ++value) {
      const bool inside = open ? low < value && value < high : low <= value && value <= high;
      const bool typed = !whole || step == 7 || value % 100 == 0;
      ASSERT_EQ(allows(decimal(value)), inside && typed && value % step == 0)
          << schema << " with " << decimal(value);
    }
  }
}

TEST(Schema, NumbersAreWellFormedAndSurviveADouble) {
  Expect(R"({"type": "number", "minimum": -5, "exclusiveMaximum": 1})",
         {"0", "0.0", "-0.5", "-5.000", "0.999999999999999", "0.00000000000000000001"},
         {"", "-", "-0", "-0.0", "00", "01", "0.", ".5", "--1", "1-", "0.-1", "0.1.1", "1e-1",
          "0.99999999999999999999"});
  Expect(R"({"type": "integer", "minimum": 3, "exclusiveMinimum": true, "maximum": 1.7e308})",
         {"4", "9223372036854775807"}, {"3", "4.0"});
  Expect(R"({"type": "number"})", {"-1.5e+10", "0"}, {"1e999", "+1", "NaN", "1."});
}

TEST(Schema, PropertiesComeInItsOrderAndWhitespaceIsBounded) {
  const std::string indent(32, ' ');
  Expect(R"({"properties": {"zeta": {"const": 1}, "mid": {"const": 2}, "alpha": {"const": 3}},
             "required": ["alpha", "zeta"]})",
         {R"({"zeta":1,"alpha":3})", R"({ "zeta": 1, "mid": 2, "alpha": 3 })",
          "{\n" + indent + "\"zeta\": 1,\n\t\"alpha\": 3\n}"},
         {R"({"alpha":3,"zeta":1})", R"({"zeta":1})", R"({"zeta":1,"alpha":3,})",
          R"({"zeta":1,"alpha":3,"x":1})", R"({  "zeta":1,"alpha":3})", R"({"zeta":1,"alpha":3} )",
          "{\n\n\"zeta\":1,\"alpha\":3}", "{\n " + indent + R"("zeta":1,"alpha":3})"});
}

TEST(Schema, OtherPropertiesNeverStandInForDeclaredOnes) {
  Expect(R"({"properties": {"a": {"type": "null"}}, "patternProperties": {"^x": {"const": 1}},
             "additionalProperties": {"type": "boolean"}, "minProperties": 1, "maxProperties": 2})",
         {R"({"a":null})", R"({"ab":true,"x1":1})", R"({"a":null,"":false})"},
         {"{}", R"({"a":true})", R"({"\u0061":true})", R"({"x":true})", R"({"b":1})",
          R"({"a":null,"b":true,"c":true})"});
  Expect(R"({"type": "object", "propertyNames": {"enum": ["a", "b"]}})", {R"({"b":[{}]})", "{}"},
         {R"({"c":1})"});
}

TEST(Schema, StringsCountCharactersNotBytes) {
  Expect(R"({"type": "string", "minLength": 2, "maxLength": 2})",
         {R"("é😀")", R"("\n\u00e9")", R"("\ud83d\ude00a")"},
         {R"("é")", R"("abc")", R"("\ud83d\ude00")", R"("\ud83dab")", "\"a\n\"", "\"a\xFF\""});
  Expect(R"({"pattern": "a\"\\n?$", "maxLength": 4})", {R"("xa\"")", R"("xa\"\n")"},
         {R"("a"")", R"("xxxa\"")", R"("a\"x")"});
  Expect(R"({"type": "string", "format": "date"})", {R"("2024-02-29")", R"("2000-02-29")"},
         {R"("2023-02-29")", R"("1900-02-29")", R"("2024-04-31")"});
}

TEST(Schema, ArraysHeedTheirBoundsAndPositions) {
  Expect(R"({"prefixItems": [{"const": 1}, {"const": 2}], "items": {"const": 3},
             "minItems": 1, "maxItems": 4})",
         {"[1]", "[1, 2]", "[1,2,3,3]"}, {"[]", "[2]", "[1,3]", "[1,2,3,3,3]", "[1,]"});
  Expect(R"({"items": [{"const": 1}], "additionalItems": false})", {"[]", "[1]"}, {"[1,1]"});
}

TEST(Schema, AllThatAppliesToAValueHoldsAtOnce) {
  Expect(R"({"$defs": {"a/b": {"type": ["string", "integer"], "maxLength": 2}},
             "$ref": "#/$defs/a~1b", "allOf": [{"enum": ["ab", "abc", 1, 9, null]}],
             "anyOf": [{"type": "string"}, {"maximum": 5}]})",
         {R"("ab")", "1"}, {R"("abc")", "9", "null", "2"});
  Expect(R"({"type": "object", "properties": {"next": {"$ref": "#"}, "never": false}})",
         {R"({"next":{"next":{}}})"}, {R"({"next":1})", R"({"never":1})"});
}

TEST(Schema, CommonLargeOnesAreNotTooComplex) {
  Expect(R"({"format": "email", "maxLength": 254})", {R"("a.b@c-d.org")"}, {R"("a@b")"});
  Expect(R"({"format": "hostname", "maxLength": 253})", {R"("a.example")"}, {R"("-a")"});
  Expect(R"({"format": "uri", "minLength": 1, "maxLength": 2083})", {R"("https://a.b/c?d")"}, {});
  Expect(R"({"pattern": "^a{1,3}$", "maxLength": 2})", {R"("aa")"}, {R"("aaa")"});
  std::string labelled = R"({"oneOf": [{"const": "first"})";
  for (int i = 0; i < 500; ++i) labelled += fmt::format(R"(, {{"const": {}, "title": ""}})", i);
  Expect(labelled + "]}", {"499"}, {"500"});
}

TEST(Schema, ARepeatedKeyKeepsItsFirstPlaceAndItsLastValue) {
  Expect(R"({"const": {"b": 1, "a": [2, {}], "b": 3.5}})", {R"({"b":3.5,"a":[2,{}]})"}, {});
}

TEST(Schema, RefusesByNameAndPlace) {
  const std::pair<std::string, std::string> cases[] = {
      {R"({"properties": {"a": {"contains": {}}}})",
       R"("contains" is not supported (at #/properties/a))"},
      {R"({"type": "array", "uniqueItems": true})", "\"uniqueItems\""},
      {R"({"dependentRequired": {"a": [1]}})", "\"dependentRequired\""},
      {R"({"unevaluatedProperties": false})", "\"unevaluatedProperties\""},
      {R"({"oneOf": [{"type": "integer"}, {"type": "integer"}]})", "\"oneOf\""},
      {R"({"type": "object", "minProperties": 2})", "\"minProperties\""},
      {R"({"enum": [[1]], "minItems": 2})", "no text can satisfy"},
      {R"({"pattern": "(a)\\1"})", "backreference"},
      {R"({"type": "text"})", "\"type\" must be"},
      {R"({"required": true})", "\"required\" must be"},
      {R"({"minLength": -1})", "\"minLength\" must be"},
      {R"({"multipleOf": 0})", "\"multipleOf\" must be"},
      {R"({"$ref": "#/$defs/x"})", "names nothing"},
      {R"({"$ref": "other.json"})", "not fetched"},
      {R"({"type": "integer", "minimum": 0.2, "maximum": 0.8})", "no text can satisfy"},
      {R"({"properties": {"a": {"$ref": "#"}}, "required": ["a"]})", "no text can satisfy"},
      {R"({"pattern": "^a*$", "maxLength": 9999999})", "too complex"},
      {"[]", "must be an object"},
      {"{", "not valid JSON"},
      {std::string(200, '['), "nested"}};
  for (const auto& [schema, complaint] : cases) {
    EXPECT_THAT(Complaint(SchemaSpec(schema)), HasSubstr(complaint)) << schema;
  }
}

}  // namespace
}  // namespace ropewalk::grammar
