#include "runtime/quantize/quantize.h"

#include <cmath>
#include <limits>

#include "runtime/formats/gguf.h"
#include "tests/runtime/formats/test_files.h"

namespace ropewalk::quantize {
namespace {

std::vector<float> RoundTrip(DType type, std::vector<float> values) {
  std::vector<std::byte> bytes(RowBytes(type, std::ssize(values)), std::byte{0xA5});
  EncodeValues(type, values, bytes.data());
  DecodeValues(type, bytes.data(), values);
  return values;
}

// Eight layers, with a row count that is no multiple of anything.
std::unique_ptr<formats::MemoryCheckpoint> Model(int64_t width, bool tied = false) {
  auto model = std::make_unique<formats::MemoryCheckpoint>();
  model->Add({"token_embd.weight", DType::kF16, {1001, width}});
  model->Add({"position_embd.weight", DType::kF32, {2, width}});
  if (!tied) model->Add({"output.weight", DType::kBF16, {3, width}});
  for (int i = 0; i < 8; ++i) {
    model->Add({fmt::format("blk.{}.attn_norm.weight", i), DType::kF32, {width}});
    model->Add({fmt::format("blk.{}.attn_q.weight", i), DType::kF32, {2, width}});
    model->Add({fmt::format("blk.{}.attn_v.weight", i), DType::kF32, {2, width}});
  }
  return model;
}

std::string Types(std::unique_ptr<formats::Checkpoint> source, QuantPreset preset) {
  const auto model = Quantized(std::move(source), preset, 1);
  std::string types;
  for (const char* name : {"token_embd", "output", "position_embd", "blk.0.attn_norm",
                           "blk.0.attn_q", "blk.0.attn_v", "blk.1.attn_v", "blk.3.attn_v"}) {
    const formats::TensorInfo* tensor = model->Find(std::string(name) + ".weight");
    types.append(types.empty() ? "" : " ")
        .append(tensor != nullptr ? Info(tensor->type).name : "-");
  }
  return types;
}

TEST(Codec, AwkwardBlocksComeBackClose) {
  std::vector<std::vector<float>> blocks;
  for (const float constant : {0.0F, 3000.0F, -3000.0F, 0.25F, 60000.0F}) {
    blocks.emplace_back(256, constant);
  }
  blocks.emplace_back(256, 0.0F)[77] = -5;
  blocks.emplace_back(256, 1.0F)[200] = 1.5;
  for (const DTypeInfo& type : WritableDTypes()) {
    for (const std::vector<float>& block : blocks) {
      const float peak = std::abs(std::ranges::max(block, {}, [](float x) { return std::abs(x); }));
      EXPECT_THAT(RoundTrip(type.type, block),
                  testing::Pointwise(testing::FloatNear(peak / 16), block))
          << type.name << " with peak " << peak;
    }
  }
}

TEST(Codec, QuantizedBlocksAreFiniteWhateverGoesIn) {
  using Limits = std::numeric_limits<float>;
  for (const DTypeInfo& type : WritableDTypes()) {
    if (!IsQuantized(type.type)) continue;
    for (const float odd : {Limits::quiet_NaN(), Limits::infinity(), Limits::lowest(),
                            Limits::denorm_min(), 1e-20F}) {
      std::vector<float> values = formats::NormalValues(512, 1);
      std::fill_n(values.begin(), 300, odd);
      EXPECT_THAT(RoundTrip(type.type, values),
                  testing::Each(testing::Truly([](float x) { return std::isfinite(x); })))
          << type.name << " of " << odd;
    }
  }
}

TEST(Quantize, PresetNamesIgnoreCase) {
  EXPECT_EQ(ParseQuantPreset("q4_k_M").value(), QuantPreset::kQ4_K_M);
  EXPECT_EQ(QuantPresetName(ParseQuantPreset("bf16").value()), "BF16");
  EXPECT_THAT(ParseQuantPreset("Q4"), formats::FailsWith("\"Q4\"; choose one of Q8_0"));
}

TEST(Quantize, TypesAreMixedAndFallBackByWidth) {
  EXPECT_EQ(Types(Model(256), QuantPreset::kQ4_K_M), "Q4_K Q6_K F32 F32 Q4_K Q6_K Q4_K Q6_K");
  EXPECT_EQ(Types(Model(576), QuantPreset::kQ4_K_M), "Q5_0 Q8_0 F32 F32 Q5_0 Q8_0 Q5_0 Q8_0");
  EXPECT_EQ(Types(Model(576), QuantPreset::kQ5_K_M), "Q5_1 Q8_0 F32 F32 Q5_1 Q8_0 Q5_1 Q8_0");
  EXPECT_EQ(Types(Model(40), QuantPreset::kQ4_K_M), "F16 F16 F32 F32 F16 F16 F16 F16");
  EXPECT_EQ(Types(Model(256, true), QuantPreset::kQ4_0), "Q6_K - F32 F32 Q4_0 Q4_0 Q4_0 Q4_0");
  EXPECT_EQ(Types(Model(256, true), QuantPreset::kQ8_0), "Q8_0 - F32 F32 Q8_0 Q8_0 Q8_0 Q8_0");
}

TEST(Quantize, TheViewEqualsTheWrittenFileWhateverTheThreadsAndRowRanges) {
  const formats::ScratchFolder folder;
  for (const int64_t width : {256, 576}) {
    const auto alone = Quantized(Model(width), QuantPreset::kQ4_K_M, 1);
    ASSERT_EQ(formats::WriteGguf(folder.path() / "q.gguf", alone->metadata(), *alone), OkStatus());
    const auto file = formats::OpenGguf(folder.path() / "q.gguf").value();
    const auto view = Quantized(Model(width), QuantPreset::kQ4_K_M, 5);
    ASSERT_EQ(file->tensors().size(), view->tensors().size());
    for (const formats::TensorInfo& tensor : view->tensors()) {
      EXPECT_TRUE(formats::ReadTensor(*view, tensor, 37).value() ==
                  formats::ReadTensor(*file, tensor).value())
          << tensor.name;
    }
  }
}

TEST(Quantize, TheOutputMatrixIsMostExactWhereTheLastNormIsLoud) {
  constexpr int kWidth = 512;
  constexpr int kLoud = 300;
  const std::vector<float> values = formats::NormalValues(64 * kWidth, 1);
  std::vector<float> gains(kWidth, 1);
  gains[kLoud] = 20;
  auto source = std::make_unique<formats::MemoryCheckpoint>();
  source->Add({"output.weight", DType::kF32, {64, kWidth}}, values);
  source->Add({"output_norm.weight", DType::kF32, {kWidth}}, gains);
  const auto model = Quantized(std::move(source), QuantPreset::kQ6_K, 2);
  std::vector<float> weighted(values.size());
  DecodeValues(DType::kQ6_K, formats::ReadTensor(*model, model->tensors()[0]).value().data(),
               weighted);
  const auto error = [&values](const std::vector<float>& decoded) {
    float sum = 0;
    for (size_t i = kLoud; i < values.size(); i += kWidth) sum += std::abs(decoded[i] - values[i]);
    return sum;
  };
  EXPECT_LT(error(weighted), error(RoundTrip(DType::kQ6_K, values)) / 2);
}

TEST(Quantize, AWeightThatCannotBeStoredIsNamed) {
  for (const float bad : {std::numeric_limits<float>::quiet_NaN(), 1e6F}) {
    std::vector<float> values(96);
    values[70] = bad;
    auto source = std::make_unique<formats::MemoryCheckpoint>();
    source->Add({"w.weight", DType::kF32, {3, 32}}, values);
    const auto model = Quantized(std::move(source), QuantPreset::kF16, 2);
    EXPECT_THAT(formats::ReadTensor(*model, model->tensors()[0]),
                formats::FailsWith("w.weight: row 2 holds"));
  }
}

}  // namespace
}  // namespace ropewalk::quantize
