// Measures what no kernel can beat on this machine, and prints it as JSON: how fast memory can be
// read, and how many int8 multiplies and adds the cores can do. Usage: machine_limits [THREADS]
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>

#include "base/system.h"
#include "kernels/cpu/memory.h"
#include "kernels/thread_pool.h"

namespace ropewalk {
namespace {

constexpr int64_t kBufferBytes = int64_t{1} << 30;
constexpr int64_t kPieceBytes = 16 << 20;
constexpr int kTries = 5;
constexpr int kLoops = 1 << 21;

// The best rate of several tries, where `work` is what one piece does.
template <typename Piece>
double BestRate(kernels::ThreadPool& pool, int pieces, double work, const Piece& piece) {
  double best = 0;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    pool.ParallelFor(pieces, [&](int index, int) { piece(index); });
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::max(best, pieces * work / taken.count());
  }
  return best;
}

// Touches each cache line once. Several streams draw more from memory than one.
template <int kStreams>
void ReadPiece(const std::byte* piece, int prefetch_bytes) {
  constexpr int64_t kStreamBytes = kPieceBytes / kStreams;
  for (int64_t offset = 0; offset < kStreamBytes; offset += 64) {
    for (int stream = 0; stream < kStreams; ++stream) {
      const std::byte* line = piece + stream * kStreamBytes + offset;
      if (prefetch_bytes > 0) __builtin_prefetch(line + prefetch_bytes);
      const uint64_t word = *reinterpret_cast<const uint64_t*>(line);
      asm volatile("" : : "r"(word));
    }
  }
}

double BytesPerSecond(kernels::ThreadPool& pool, std::byte* buffer) {
  constexpr int kPieces = kBufferBytes / kPieceBytes;
  pool.ParallelFor(kPieces,
                   [&](int i, int) { std::memset(buffer + i * kPieceBytes, 1, kPieceBytes); });
  double best = 0;
  for (const auto read : {ReadPiece<1>, ReadPiece<2>, ReadPiece<4>}) {
    for (const int prefetch_bytes : {0, 1024, 4096, 8192}) {
      const auto piece = [&](int i) { read(buffer + i * kPieceBytes, prefetch_bytes); };
      best = std::max(best, BestRate(pool, kPieces, kPieceBytes, piece));
    }
  }
  return best;
}

struct Multiplier {
  const char* name;
  int vector_bytes;
  void (*run)();  // kLoops times kChains instructions
};

// Independent instructions, enough to hide the latency of each.
constexpr int kChains = 12;
#define RW_CHAINS(instruction) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction "\n.endr"

#if defined(__x86_64__)
#define RW_MULTIPLY(instruction)                                                                 \
  [] {                                                                                           \
    for (int loop = 0; loop < kLoops; ++loop) {                                                  \
      asm volatile(RW_CHAINS(instruction)::                                                      \
                       : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", \
                         "xmm9", "xmm10", "xmm11");                                              \
    }                                                                                            \
  }

Multiplier BestMultiplier() {
  if (__builtin_cpu_supports("avx512vnni")) {
    return {"vpdpbusd", 64, RW_MULTIPLY("vpdpbusd %%zmm14, %%zmm15, %%zmm\\n")};
  }
  if (__builtin_cpu_supports("avx512bw")) {
    return {"vpmaddubsw", 64, RW_MULTIPLY("vpmaddubsw %%zmm14, %%zmm15, %%zmm\\n")};
  }
  return {"vpmaddubsw", 32, RW_MULTIPLY("vpmaddubsw %%ymm14, %%ymm15, %%ymm\\n")};
}
#else
Multiplier BestMultiplier() {
  return {
      "sdot", 16, [] {
        for (int loop = 0; loop < kLoops; ++loop) {
          asm volatile(
              ".arch armv8.2-a+crypto+dotprod\n" RW_CHAINS("sdot v\\n\\().4s, v30.16b, v31.16b")::
                  : "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11");
        }
      }};
}
#endif

int Main(int threads) {
  kernels::cpu::Arena arena;
  const StatusOr<Buffer> buffer = arena.Allocate(kBufferBytes);
  if (threads < 1 || !buffer.ok()) {
    fmt::print(stderr, "machine_limits needs at least one thread, and 1 GiB of memory\n");
    return 1;
  }
  kernels::ThreadPool pool(threads);
  const Multiplier multiplier = BestMultiplier();
  const double operations = 2.0 * multiplier.vector_bytes * kChains * kLoops;
  fmt::print(R"({{"bytes_per_second": {:.0f}, "int8_per_second": {:.0f}, "instruction": "{}"}})"
             "\n",
             BytesPerSecond(pool, buffer->get()),
             BestRate(pool, 8 * threads, operations, [&](int) { multiplier.run(); }),
             multiplier.name);
  return 0;
}

}  // namespace
}  // namespace ropewalk

int main(int argc, char** argv) {
  return ropewalk::Main(argc > 1 ? static_cast<int>(std::strtol(argv[1], nullptr, 10))
                                 : ropewalk::UsableCores());
}
