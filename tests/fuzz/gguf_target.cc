// An input is a GGUF file, with its settings and its tokenizer.
#include <algorithm>
#include <utility>

#include "base/file.h"
#include "runtime/formats/gguf.h"
#include "tests/fuzz/model_checks.h"
#include "tests/fuzz/target.h"

namespace ropewalk::fuzz {
namespace {

class FilledCheckpoint final : public formats::Checkpoint {
 public:
  explicit FilledCheckpoint(std::vector<formats::TensorInfo> tensors)
      : tensors_(std::move(tensors)) {}

  const formats::Metadata& metadata() const override { return metadata_; }
  std::span<const formats::TensorInfo> tensors() const override { return tensors_; }
  Status ReadRows(const formats::TensorInfo& /*tensor*/, int64_t /*first_row*/,
                  std::span<std::byte> out) const override {
    std::ranges::fill(out, std::byte{0x11});
    return OkStatus();
  }

 private:
  formats::Metadata metadata_;
  std::vector<formats::TensorInfo> tensors_;
};

std::string FileOf(const formats::Metadata& metadata, std::vector<formats::TensorInfo> tensors) {
  const std::filesystem::path path = ScratchFolder() / "seed.gguf";
  Require(formats::WriteGguf(path, metadata, FilledCheckpoint(std::move(tensors))).ok(),
          "a seed is valid");
  return ReadWholeFile(path, 1 << 20).value();
}

formats::Metadata Settings(const std::string& architecture) {
  formats::Metadata metadata;
  metadata.Set("general.architecture", architecture);
  for (const auto& [key, value] : {std::pair{"block_count", 1U},
                                   {"context_length", 64U},
                                   {"embedding_length", 32U},
                                   {"feed_forward_length", 32U},
                                   {"attention.head_count", 2U},
                                   {"attention.head_count_kv", 2U}}) {
    metadata.Set(fmt::format("{}.{}", architecture, key), value);
  }
  metadata.Set(architecture + ".attention.layer_norm_rms_epsilon", 1e-5F);
  metadata.Set(architecture + ".attention.layer_norm_epsilon", 1e-5F);
  return metadata;
}

std::string SentencePieceSeed() {
  formats::Metadata metadata = Settings("llama");
  metadata.Set("llama.rope.freq_base", 1e4F);
  metadata.Set("tokenizer.ggml.model", std::string("llama"));
  metadata.Set("tokenizer.ggml.tokens", SplitWords("<unk> <s> </s> <0x0A> ▁ t h e he ▁t ▁the cat"));
  metadata.Set("tokenizer.ggml.token_type",
               std::vector<int32_t>{2, 3, 3, 6, 1, 1, 1, 1, 1, 1, 1, 4});
  metadata.Set("tokenizer.ggml.scores", std::vector<float>(12, -1));
  metadata.Set("tokenizer.ggml.bos_token_id", uint32_t{1});
  metadata.Set("tokenizer.ggml.add_bos_token", true);
  return FileOf(metadata, {{"token_embd.weight", DType::kQ4_0, {12, 32}}});
}

std::string ByteLevelSeed() {
  formats::Metadata metadata = Settings("gpt2");
  metadata.Set("tokenizer.ggml.model", std::string("gpt2"));
  metadata.Set("tokenizer.ggml.pre", std::string("gpt-2"));
  metadata.Set("tokenizer.ggml.tokens", SplitWords("<s> Ġ t h e he Ġt Ġthe"));
  metadata.Set("tokenizer.ggml.token_type", std::vector<int32_t>{3, 1, 1, 1, 1, 1, 1, 1});
  metadata.Set("tokenizer.ggml.merges", std::vector<std::string>{"h e", "Ġ t", "Ġt he"});
  metadata.Set("tokenizer.ggml.eos_token_id", uint32_t{0});
  metadata.Set("tokenizer.chat_template", std::string("{{ messages }}"));
  return FileOf(metadata, {{"token_embd.weight", DType::kQ8_0, {8, 32}}});
}

std::string ManyTypesSeed() {
  formats::Metadata metadata;
  metadata.Set("u8", uint8_t{1});
  metadata.Set("i16", std::vector<int16_t>{-1, 2});
  metadata.Set("f64", 0.5);
  metadata.Set("u64", uint64_t{1} << 63);
  metadata.Set("bools", std::vector<bool>{true, false});
  return FileOf(metadata, {{"a", DType::kQ4_K, {1, 256}},
                           {"b", DType::kQ6_K, {256}},
                           {"c", DType::kF16, {1, 2, 1, 3}},
                           {"d", DType::kF32, {2}}});
}

}  // namespace

Target GgufTarget() {
  return {
      .run = [](std::string_view input) { return CheckModelAt(WriteScratchFile("m.gguf", input)); },
      .seeds = {SentencePieceSeed(), ByteLevelSeed(), ManyTypesSeed()},
      .words = SplitWords("general.alignment split.count qwen2 qwen3 bert llama-bpe smollm tekken "
                          "rope.scaling.type rope.scaling.factor rope.dimension_count yarn linear "
                          "attention.key_length attention.sliding_window add_space_prefix "
                          "\xff\xff\xff\xff \xff\xff\xff\x7f \xff\xff\xff\xff\xff\xff\xff\x7f"),
  };
}

}  // namespace ropewalk::fuzz
