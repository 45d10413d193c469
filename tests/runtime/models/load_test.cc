#include <gmock/gmock.h>

#include <cmath>

#include "kernels/cpu/cpu_backend.h"
#include "runtime/models/decoder_config.h"
#include "tests/support/random_model.h"

namespace ropewalk::models {
namespace {

using testing::HasSubstr;

// Returns the bytes of weights held.
StatusOr<int64_t> Load(const formats::Checkpoint& checkpoint) {
  RW_ASSIGN_OR_RETURN(const ModelConfig config, ReadModelConfig(checkpoint));
  const std::unique_ptr<kernels::Backend> backend = kernels::cpu::MakeCpuBackend(1).value();
  nn::WeightStore store(checkpoint, *backend, /*round_halves=*/true);
  RW_RETURN_IF_ERROR(LoadModel(config, store).status());
  return store.bytes();
}

std::string Error(const formats::Checkpoint& checkpoint) {
  return std::string(Message(Load(checkpoint).status()));
}

TEST(LoadModel, RefusesAnUnsupportedOrImpossibleSettingByName) {
  const std::tuple<const char*, formats::MetadataValue, const char*> cases[] = {
      {"general.architecture", std::string("mamba"), "architecture 'mamba' is not supported"},
      {"llama.rope.scaling.type", std::string("dynamic"), "RoPE scaling 'dynamic' is not"},
      {"llama.rope.scaling.type", std::string("yarn"), "'yarn' needs --rope-factor"},
      {"llama.rope.scaling.type", std::string("longrope"), "has no rope_factors_long.weight"},
      {"llama.rope.scale_linear", -4.0F, "llama.rope.scale_linear is -4"},
      {"llama.expert_count", 8, "llama.expert_count is 8"},
      {"llama.attention.causal", false, "llama.attention.causal"},
      {"llama.block_count", uint64_t{1} << 40, "llama.block_count is 1099511627776"},
      {"llama.block_count", 3, "blk.2.attn_norm.weight: the model has no such tensor"},
      {"llama.block_count", 1, "blk.1.attn_norm.weight: this tensor is not supported"},
      {"llama.block_count", std::string("two"), "llama.block_count"},
      {"llama.attention.head_count", 0, "llama.attention.head_count is 0"},
      {"llama.attention.head_count_kv", 3, "does not divide the 4 heads"},
      {"llama.attention.key_length", 4096, "llama.attention.key_length is 4096"},
      {"llama.attention.value_length", 8, "llama.attention.value_length is 8"},
      {"llama.rope.dimension_count", 18, "llama.rope.dimension_count is 18"},
      {"llama.rope.dimension_count", 7, "must be even"},
      {"llama.rope.freq_base", NAN, "llama.rope.freq_base is nan"},
      {"llama.attention.layer_norm_rms_epsilon", -1.0F, "epsilon is -1"},
      {"llama.feed_forward_length", 128,
       "blk.0.ffn_gate.weight: expected shape [128, 64], found [96, 64]"},
  };
  for (const auto& [key, value, message] : cases) {
    MemoryCheckpoint model = RandomModel({.types = {DType::kF32}});
    model.settings().Set(key, value);
    EXPECT_THAT(Error(model), HasSubstr(message));
  }
}

TEST(ModelConfig, RopeFlagsEqualTheSameSettingsInTheFileAndExtendTheContext) {
  const MemoryCheckpoint plain = RandomModel({.types = {DType::kF32}});
  for (const std::string scaling : {"linear", "yarn"}) {
    MemoryCheckpoint scaled = plain;
    scaled.settings().Set("llama.rope.scaling.type", scaling);
    scaled.settings().Set("llama.rope.scaling.factor", 4.0F);
    const ModelConfig flagged = ReadModelConfig(plain, {{.scaling = scaling, .factor = 4}}).value();
    EXPECT_EQ(flagged.description, ReadModelConfig(scaled)->description);
    EXPECT_NE(flagged.description, ReadModelConfig(plain)->description);
    EXPECT_EQ(flagged.context, 4 * 640);
    EXPECT_EQ(ReadModelConfig(scaled, {{.scaling = "none"}})->description,
              ReadModelConfig(plain)->description);
  }
  ModelSettings settings(plain, "llama", {{.base = 500, .alpha = 2}});
  const DecoderConfig ntk(settings, {});
  EXPECT_NEAR(ntk.rope.base, 500 * std::pow(2, 16.0 / 14), 1e-9);
  EXPECT_EQ(ntk.context, 2 * 640);
}

TEST(ModelConfig, RefusesRopeFlagsThatCannotApply) {
  const auto error = [](const char* architecture, const RopeOverrides& overrides) {
    return std::string(Message(ReadModelConfig(RandomModel({architecture}), {overrides}).status()));
  };
  EXPECT_THAT(error("llama", {.factor = 2}), HasSubstr("needs --rope-scaling"));
  EXPECT_THAT(error("llama", {.alpha = 0.5}), HasSubstr("--rope-alpha is 0.5"));
  EXPECT_THAT(error("gpt2", {.base = 500}), HasSubstr("has no RoPE"));
}

TEST(ModelConfig, DeclaresCachesWithoutReadingWeights) {
  struct Unreadable : MemoryCheckpoint {
    Status ReadRows(const formats::TensorInfo& tensor, int64_t,
                    std::span<std::byte>) const override {
      ADD_FAILURE() << tensor.name << " was read";
      return OkStatus();
    }
  };
  for (const RandomModelShape& shape : EveryKindOfModel()) {
    Unreadable model;
    static_cast<MemoryCheckpoint&>(model) = RandomModel(shape);
    EXPECT_FALSE(ReadModelConfig(model, {.predicts = true}).value().needs.caches().empty());
  }
}

TEST(LoadModel, RefusesBadRopeDivisors) {
  for (const float divisor : {0.0F, -1.0F, NAN}) {
    MemoryCheckpoint model = RandomModel();
    model.Put({"rope_freqs.weight", DType::kF32, {8}}, std::vector(8, divisor));
    EXPECT_THAT(Error(model), HasSubstr("rope_freqs.weight"));
  }
}

TEST(LoadModel, NeedsTheBiasesOfAnArchitectureThatHasThem) {
  MemoryCheckpoint model = RandomModel({.architecture = "qwen2"});
  model.Erase("blk.1.attn_k.bias");
  EXPECT_THAT(Error(model), HasSubstr("blk.1.attn_k.bias: the model has no such tensor"));
}

TEST(LoadModel, HoldsATiedTableOnceWithOrWithoutAnOutputMatrix) {
  MemoryCheckpoint model = RandomModel({.types = {DType::kF16}});
  const formats::TensorInfo output = *model.Find("output.weight");
  const int64_t untied = Load(model).value();

  std::vector<float> table = model.Values("token_embd.weight");
  model.Put(output, table);
  EXPECT_EQ(Load(model).value(), untied - output.bytes());
  table.back() += 1;
  model.Put(output, table);
  EXPECT_EQ(Load(model).value(), untied);
  model.Erase("output.weight");
  EXPECT_EQ(Load(model).value(), untied - output.bytes());
}

}  // namespace
}  // namespace ropewalk::models
