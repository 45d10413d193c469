// An input is a text to encode, then tokenizer.json, tokenizer_config.json and
// generation_config.json.
#include "tests/fuzz/model_checks.h"
#include "tests/fuzz/target.h"

namespace ropewalk::fuzz {
namespace {

bool Run(std::string_view input) {
  const std::vector<std::string_view> parts = SplitParts(input, 4);
  WriteScratchFile("tokenizer.json", parts[1]);
  WriteScratchFile("tokenizer_config.json", parts[2]);
  WriteScratchFile("generation_config.json", parts[3]);
  const auto tokenizer = text::Tokenizer::FromFolder(ScratchFolder());
  if (!Accepted(tokenizer.status())) return false;
  CheckTokenizer(**tokenizer, parts[0]);
  return true;
}

constexpr const char* kText = " the  <s>he's 123\r\n\ne\u0301 \U0001F600 <tag> the";

constexpr const char* kByteLevel = R"({
"added_tokens":[{"id":7,"content":"<s>","special":true},{"id":8,"content":"<tag>","lstrip":true}],
"normalizer":{"type":"NFC"},
"pre_tokenizer":{"type":"Sequence","pretokenizers":[
 {"type":"Split","pattern":{"Regex":"\\p{N}{1,3}|\\s+(?!\\S)| ?\\p{L}+"},"behavior":"Isolated"},
 {"type":"Digits","individual_digits":true},{"type":"ByteLevel","add_prefix_space":false}]},
"decoder":{"type":"ByteLevel"},
"model":{"type":"BPE","ignore_merges":true,
 "vocab":{"Ġ":0,"t":1,"h":2,"e":3,"he":4,"Ġt":5,"\u0120the":6},"merges":["h e","Ġ t","Ġt he"]}})";

constexpr const char* kSentencePiece = R"({
"added_tokens":[{"id":1,"content":"<s>","special":true,"rstrip":true,"single_word":true}],
"normalizer":{"type":"Sequence","normalizers":[{"type":"Prepend","prepend":"▁"},
 {"type":"Replace","pattern":{"String":" "},"content":"▁"}]},
"post_processor":{"type":"TemplateProcessing",
 "single":[{"SpecialToken":{"id":"<s>"}},{"Sequence":{"id":"A"}}],
 "special_tokens":{"<s>":{"ids":[1]}}},
"decoder":{"type":"Sequence","decoders":[{"type":"ByteFallback"},
 {"type":"Strip","content":" ","start":1,"stop":0}]},
"model":{"unk_token":"<unk>","byte_fallback":true,"fuse_unk":true,
 "vocab":{"<unk>":0,"<s>":1,"<0x0A>":2,"<0xF0>":3,"▁":4,"h":5,"e":6,"he":7,"▁he":8},
 "merges":[["h","e"],["▁","he"]]}})";

constexpr const char* kMetaspace = R"({
"normalizer":{"type":"NFKD"},
"pre_tokenizer":{"type":"Metaspace","replacement":"▁","prepend_scheme":"first","split":true},
"decoder":{"type":"Metaspace","replacement":"▁"},
"model":{"type":"BPE","unk_token":"?","vocab":{"?":0,"▁":1,"t":2,"▁t":3},"merges":["▁ t"]}})";

constexpr const char* kWordPiece = R"({
"normalizer":{"type":"BertNormalizer","lowercase":true,"strip_accents":null},
"pre_tokenizer":{"type":"BertPreTokenizer"},
"post_processor":{"type":"BertProcessing","cls":["[CLS]",1],"sep":["[SEP]",2]},
"decoder":{"type":"WordPiece"},
"model":{"type":"WordPiece","unk_token":"[UNK]","continuing_subword_prefix":"##",
 "max_input_chars_per_word":9,"vocab":{"[UNK]":0,"[CLS]":1,"[SEP]":2,"t":3,"##he":4,"e":5}}})";

constexpr const char* kConfig = R"({"bos_token":{"content":"<s>"},"eos_token":"<s>",
"add_bos_token":true,"added_tokens_decoder":{"9":{"content":"123","normalized":true}},
"chat_template":[{"name":"default","template":"x"}]})";

}  // namespace

Target TokenizerTarget() {
  return {
      .run = Run,
      .seeds = {JoinParts({kText, kByteLevel, kConfig, R"({"eos_token_id":[7,8]})"}),
                JoinParts({kText, kSentencePiece, kConfig}), JoinParts({kText, kMetaspace}),
                JoinParts({kText, kWordPiece})},
      .words = SplitWords(R"("Removed" "MergedWithPrevious" "MergedWithNext" "Contiguous" "NFKC"
          "invert":true, "always" "never" "use_regex":false, "add_eos_token":true, null -1 "" \K
          2147483648 \ud83d\ude00 \u0000 \\K \\C (?i: (?<= (a*)* \\b $ <0xC3>)"),
  };
}

}  // namespace ropewalk::fuzz
