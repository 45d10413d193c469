// Times the CPU kernels alone, on all cores, at the shapes of a 1B Llama.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/system.h"
#include "kernels/cpu/cpu_backend.h"
#include "tests/support/device_rows.h"

namespace ropewalk {
namespace {

constexpr int kWidth = 2048;
constexpr int kHidden = 8192;
constexpr int kVocabSize = 128256;

std::unique_ptr<kernels::Backend> MakeBackend() {
  std::unique_ptr<kernels::Backend> backend = kernels::cpu::MakeCpuBackend(UsableCores()).value();
  backend->ReserveScratch({512, kHidden, kVocabSize, 1}).IgnoreError();
  return backend;
}

benchmark::Counter PerSecond(double each_iteration) {
  return {each_iteration, benchmark::Counter::kIsIterationInvariantRate};
}

// Arguments: tokens. There are enough matrices that none stays in the cache.
void MatMul(benchmark::State& state, DType type) {
  const auto backend = MakeBackend();
  check::Random random(1);
  const StoredMatrix band(random, type, 32, kWidth);
  const auto repeat_band = [&](int64_t, std::span<std::byte> out) {
    for (size_t i = 0; i < out.size(); i += band.bytes.size())
      std::ranges::copy(band.bytes, &out[i]);
    return OkStatus();
  };
  std::vector<Matrix> matrices(24);
  for (Matrix& matrix : matrices)
    matrix = backend->LoadMatrix(type, kHidden, kWidth, /*round_halves=*/true, repeat_band).value();
  const int tokens = static_cast<int>(state.range(0));
  const DeviceRows x(*backend, check::Normal(random, tokens * kWidth), kWidth);
  const DeviceRows out(*backend, tokens, kHidden);
  size_t next = 0;
  while (state.KeepRunning()) {
    const Projection projection = {&matrices[next++ % matrices.size()], nullptr, *out};
    backend->MatMul(*x, {&projection, 1});
  }
  state.counters["ops"] = PerSecond(2.0 * tokens * kHidden * kWidth);
  state.counters["bytes"] = PerSecond(kHidden * RowBytes(type, kWidth));
}

// Arguments: tokens in the cache, and new tokens. Each iteration reads another layer.
void Attention(benchmark::State& state) {
  const auto backend = MakeBackend();
  check::Random random(1);
  const int offset = static_cast<int>(state.range(0));
  const int tokens = static_cast<int>(state.range(1));
  const KvLayout layout = {1, 16, 8, 64, DType::kF16};
  std::vector<PageId> table(DivideUp(offset + tokens, kPageTokens));
  std::iota(table.begin(), table.end(), 0);
  const std::vector<std::byte> halves(table.size() * layout.page_bytes(), std::byte{0x30});
  const Buffer pool = backend->Allocate(std::ssize(halves)).value();
  backend->Upload(halves, pool.get());
  const PageId* tables = table.data();
  const StepSequence sequence = {0, tokens, offset, &tables};
  const Step step = {.sequences = {&sequence, 1}, .kv = {layout, pool.get()}};
  const DeviceRows q(*backend, check::Normal(random, tokens * kWidth), kWidth);
  const DeviceRows out(*backend, tokens, kWidth);
  int layer = 0;
  while (state.KeepRunning())
    backend->Attend(step, {0, layer++ % layout.layers_per_group}, *q, *out);
  state.counters["ops"] = PerSecond(4.0 * tokens * (offset + tokens / 2.0) * kWidth);
  state.counters["bytes"] = PerSecond(1.0 * halves.size() / layout.layers_per_group);
}

void Sample(benchmark::State& state, const SampleTask& task) {
  const auto backend = MakeBackend();
  check::Random random(1);
  const DeviceRows logits(*backend, check::Normal(random, kVocabSize, 3), kVocabSize);
  SampleResult result;
  while (state.KeepRunning()) {
    backend->Sample(*logits, {&task, 1}, {&result, 1});
    backend->Submit();
  }
}

void TokenCounts(benchmark::internal::Benchmark* benchmark) {
  for (const int tokens : {1, 2, 4, 8, 16, 64, 512}) benchmark->Arg(tokens);
  benchmark->UseRealTime();
}

BENCHMARK_CAPTURE(MatMul, Q4_0, DType::kQ4_0)->Apply(TokenCounts);
BENCHMARK_CAPTURE(MatMul, Q4_K, DType::kQ4_K)->Apply(TokenCounts);
BENCHMARK_CAPTURE(MatMul, Q6_K, DType::kQ6_K)->Apply(TokenCounts);
BENCHMARK_CAPTURE(MatMul, Q8_0, DType::kQ8_0)->Apply(TokenCounts);
BENCHMARK_CAPTURE(MatMul, BF16, DType::kBF16)->Apply(TokenCounts);
BENCHMARK_CAPTURE(MatMul, IQ1_S, DType::kIQ1_S)->Apply(TokenCounts);
BENCHMARK_CAPTURE(MatMul, IQ1_M, DType::kIQ1_M)->Apply(TokenCounts);
BENCHMARK_CAPTURE(MatMul, IQ2_XXS, DType::kIQ2_XXS)->Apply(TokenCounts);
BENCHMARK_CAPTURE(MatMul, IQ2_XS, DType::kIQ2_XS)->Apply(TokenCounts);
BENCHMARK_CAPTURE(MatMul, IQ2_S, DType::kIQ2_S)->Apply(TokenCounts);
BENCHMARK_CAPTURE(MatMul, IQ3_XXS, DType::kIQ3_XXS)->Apply(TokenCounts);
BENCHMARK_CAPTURE(MatMul, IQ3_S, DType::kIQ3_S)->Apply(TokenCounts);
BENCHMARK(Attention)->Args({0, 512})->Args({8192, 1})->Args({8192, 128})->UseRealTime();
BENCHMARK_CAPTURE(Sample, greedy, SampleTask{});
BENCHMARK_CAPTURE(Sample, plain, SampleTask{.temperature = 1});
BENCHMARK_CAPTURE(Sample, top_p, SampleTask{.temperature = 1, .top_p = 0.9F});
BENCHMARK_CAPTURE(Sample, top_k, SampleTask{.temperature = 1, .top_k = 40, .top_p = 0.9F});

}  // namespace
}  // namespace ropewalk
