// Prints a digest of what each SIMD kernel makes of seeded input. It needs no library, so that it
// can be cross-compiled, and tests/full/test_neon.py compares the output of two machines.
#include <bit>
#include <cstdio>
#include <cstring>
#include <random>
#include <vector>

#include "kernels/cpu/simd_targets.h"

namespace ropewalk::kernels {
namespace {

// So that a segment has several chunks.
constexpr int kWidth = 2304;
constexpr int kTokens = 320;

struct alignas(64) Line {
  float values[16];
};

class Digests {
 public:
  explicit Digests(const cpu::simd::SimdKernels& simd) : simd_(simd) {}

  void MatMul(const DTypeInfo& type, bool rounded) {
    const int64_t row_bytes = RowBytes(type.type, kWidth);
    std::vector<std::byte> stored(cpu::simd::kBandRows * row_bytes);
    // With bit 6 clear, no float or scale is large, or other than finite.
    for (std::byte& byte : stored) byte = static_cast<std::byte>(random_() & 0xBF);
    for (size_t i = 0; type.type == DType::kMXFP4 && i < stored.size(); i += type.block_bytes) {
      stored[i] = static_cast<std::byte>(120 + random_() % 8);
    }
    auto* packed = reinterpret_cast<std::byte*>(Random(cpu::simd::kBandRows, kWidth).data);
    const Matrix matrix = {type.type, cpu::simd::kBandRows, kWidth, Buffer(Buffer(), packed),
                           rounded};
    for (const int half : {0, 1}) {
      cpu::simd::PackPanel(matrix, &stored[half * cpu::simd::kPanelRows * row_bytes],
                           cpu::simd::kPanelRows, cpu::simd::Panel(matrix, 0, half));
    }
    for (const int tokens : {1, 3, 6, 17}) {
      const cpu::simd::MatMulInput input = {
          Random(tokens, kWidth), reinterpret_cast<std::byte*>(Random(tokens, 2 * kWidth).data)};
      for (int row = 0; row < tokens; ++row) simd_.Prepare(InputForms().Add(matrix), input, row);
      cpu::simd::BandSums sums;
      simd_.Multiply(matrix, 0, input, sums);
      Print(type.name, {sums.values[0], tokens, cpu::simd::kBandRows});
    }
    const Rows row = Random(1, kWidth);
    simd_.embed_row(matrix, 21, /*add=*/false, row.data);
    Print("embedding", row);
  }

  void RowSteps() {
    cpu::simd::BandSums sums;
    std::memcpy(sums.values, Random(cpu::simd::kBandTokens, cpu::simd::kBandRows, 9).data,
                sizeof(sums.values));
    const Rows out = Random(cpu::simd::kBandTokens, cpu::simd::kBandRows);
    for (const Epilogue epilogue : {Epilogue::kAdd, Epilogue::kGelu, Epilogue::kGeluErf}) {
      simd_.finish_band(sums, 0, {nullptr, nullptr, out, epilogue}, {});
      Print("epilogue", out);
    }
    for (const Gating gating : {Gating::kSilu, Gating::kGelu, Gating::kClamped}) {
      simd_.finish_band(sums, 0, {nullptr, nullptr, out}, {&sums, nullptr, gating});
      Print("gate", out);
    }
    const Rows x = Random(1, 101);
    for (const Pointwise::Op op : {Pointwise::kScale, Pointwise::kSoftCap, Pointwise::kAddScaled,
                                   Pointwise::kMultiply, Pointwise::kTimesSigmoid}) {
      simd_.map_row(PointwiseOp{x, Random(1, 101), {op, 1.7F}}, 0);
      Print("pointwise", x);
    }
    simd_.map_row(NormOp{x, x, {101, Random(1, 101).data, nullptr, 1e-5F, true}}, 0);
    Print("norm", x);
  }

  // The last tokens are shifted, and the layer has a window and sinks.
  void Attention(DType kv_type) {
    const KvLayout layout = {1, 1, 1, 48, kv_type, 1, 290};
    const PageId* table = kPages;
    const StepSequence runs[] = {{0, 300, 0, &table}, {300, kTokens - 300, 300, &table, 32, 64}};
    const Step step = {.sequences = runs, .kv = {layout, Pool(layout.page_bytes())}};
    const Rows q = Random(kTokens, 96);
    const Rows k = Random(kTokens, 48);
    const Rows v = Random(kTokens, 48);
    const Rows out = Random(kTokens, 96);
    const Rope rope = {RopePairing::kHalves, Random(kTokens, 24), Random(kTokens, 24),
                       Random(kTokens, 96)};
    const float* sinks = Random(1, 2).data;
    for (const StepSequence& run : runs) {
      for (int t = 0; t < run.tokens; ++t) simd_.rope_and_store(step, run, t, {}, rope, q, k, v);
      for (int row = 0; row < 2 * run.tokens; row += 40) {
        simd_.attend({&step, &run, {}, sinks, 2, 0, row, 40}, q, rope.kept_q, out);
      }
    }
    Print("attention", out);
  }

  void DeltaNet() {
    const StateLayout state = {1, 1, 64, 4};
    const KvView kv = {{.fixed_page_bytes = state.head_bytes(), .state = state},
                       Pool(state.head_bytes())};
    const StateRun run = {40, nullptr, kPages};
    const float rate = -0.1F;
    const DeltaRule rule = {0,
                            1,
                            Random(4, 192).data,
                            &rate,
                            &rate,
                            Random(1, 64).data,
                            1e-6F,
                            Random(40, 192),
                            Random(40, 1),
                            Random(40, 1),
                            Random(40, 64),
                            Random(40, 64)};
    simd_.run_delta_rule(kv, {.tokens = 40, .states = {&run, 1}}, rule, 0);
    Print("delta rule", rule.out);
  }

  void Sampling() {
    constexpr int kVocabulary = 1000;
    const cpu::simd::SamplerScratch scratch = {
        Random(1, kVocabulary).data, Random(1, kVocabulary).data, Random(1, kVocabulary).data,
        reinterpret_cast<cpu::simd::RankedToken*>(Random(2, kVocabulary).data)};
    const Rows picks = Random(50, 2);
    for (int i = 0; i < picks.count; ++i) {
      const SampleTask task = {.temperature = 0.8F,
                               .top_k = i % 2 * 40,
                               .top_p = i % 3 == 0 ? 1 : 0.9F,
                               .seed = random_(),
                               .logprobs = true};
      const SampleResult result =
          simd_.sample(Random(1, kVocabulary, 5).data, kVocabulary, task, scratch);
      picks[i][0] = static_cast<float>(result.token);
      picks[i][1] = result.logprob;
    }
    Print("sampling", picks);
  }

 private:
  static constexpr PageId kPages[] = {3, 1, 4, 0, 5, 9, 2, 6, 8, 7};

  Rows Random(int count, int width, float most = 1) {
    std::vector<Line>& lines = memory_.emplace_back(count * Rows::Stride(width) / 16);
    for (Line& line : lines) {
      for (float& value : line.values)
        value = (static_cast<float>(random_() >> 8) * 0x1p-23F - 1) * most;
    }
    return {lines[0].values, count, width};
  }

  std::byte* Pool(int64_t page_bytes) {
    return reinterpret_cast<std::byte*>(
        Random(std::size(kPages), static_cast<int>(page_bytes / 4)).data);
  }

  static void Print(std::string_view name, Rows rows) {
    uint64_t digest = 0;
    for (int row = 0; row < rows.count; ++row) {
      for (int i = 0; i < rows.width; ++i)
        digest = (digest + std::bit_cast<uint32_t>(rows[row][i])) * 0x100000001B3;
    }
    std::printf("%.*s %016llx\n", static_cast<int>(name.size()), name.data(),
                static_cast<unsigned long long>(digest));
  }

  const cpu::simd::SimdKernels& simd_;
  std::mt19937 random_{1};
  std::vector<std::vector<Line>> memory_;
};

}  // namespace
}  // namespace ropewalk::kernels

int main() {
  using ropewalk::DType;
  const std::vector<ropewalk::kernels::cpu::SimdTarget> targets =
      ropewalk::kernels::cpu::SupportedSimdTargets();
  if (targets.empty()) return 1;
  ropewalk::kernels::Digests digests(*targets[0].kernels);
  for (const ropewalk::DTypeInfo& type : ropewalk::AllDTypes()) {
    digests.MatMul(type, /*rounded=*/false);
    if (IsHalf(type.type)) digests.MatMul(type, /*rounded=*/true);
  }
  digests.RowSteps();
  for (const DType type : {DType::kF16, DType::kF32, DType::kQ8_0}) digests.Attention(type);
  digests.DeltaNet();
  digests.Sampling();
  return 0;
}
