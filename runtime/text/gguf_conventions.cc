#include "runtime/text/gguf_conventions.h"

#include <string>

namespace ropewalk {
namespace {

constexpr std::string_view kLlama3Regex =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen2Regex =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen35Regex =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}|)"
    R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kO200kRegex =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekkenRegex =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|)"
    R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr auto kFamilies = std::to_array<ByteLevelFamily>({
    {.names = "gpt-2 phi-2 gigachat a.x-4.0 mellum exaone4 jais trillion granite-docling",
     .regexes = {kGpt2Regex}},
    {.names = "olmo mpt", .regexes = {kGpt2Regex}, .nfc = true},
    {.names = "smollm starcoder refact command-r codeshell exaone minerva-7b",
     .regexes = {kDigitRegex, kGpt2Regex}},
    {.names = "llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 lfm2",
     .regexes = {kLlama3Regex},
     .ignore_merges = true,
     .adds_bos = true},
    {.names = "smaug-bpe dbrx glm4 chatglm-bpe", .regexes = {kLlama3Regex}},
    {.names = "qwen2 deepseek-r1-qwen", .regexes = {kQwen2Regex}, .nfc = true},
    {.names = "stablelm2 hunyuan megrez", .regexes = {kQwen2Regex}},
    {.names = "qwen35", .regexes = {kQwen35Regex}, .nfc = true},
    {.names = "gpt-4o", .regexes = {kO200kRegex}, .ignore_merges = true},
    {.names = "tekken pixtral", .regexes = {kTekkenRegex}, .ignore_merges = true, .adds_bos = true},
});

}  // namespace

std::span<const ByteLevelFamily> ByteLevelFamilies() { return kFamilies; }

void ByteLevelFamily::ApplyTo(TokenizerSpec& spec) const {
  spec.ignore_merges = ignore_merges;
  if (nfc) spec.normalizer.push_back({.kind = NormalizerStep::Kind::kNfc});
  for (const std::string_view regex : regexes) {
    if (!regex.empty()) spec.pre_tokenizer.push_back({.text = std::string(regex)});
  }
}

void ApplySpacePrefix(std::string_view scheme, TokenizerSpec& spec) {
  using Kind = PreTokenizerStep::Kind;
  const std::string mark(kSpaceMark);
  spec.pre_tokenizer.push_back({.kind = Kind::kMarkSpaces});
  if (scheme == "legacy") spec.normalizer.push_back({NormalizerStep::Kind::kPrepend, "", mark});
  if (scheme == "first") spec.pre_tokenizer.push_back({Kind::kPrefixFirst, mark});
  if (scheme == "always") spec.pre_tokenizer.push_back({Kind::kPrefixEach, mark});
  spec.strips_leading_space = scheme != "none";
}

}  // namespace ropewalk
