// The CPU's way with sorts and searches.
#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "kernels/cpu/tensor/loops.h"
#include "kernels/cpu/tensor/vector_targets.h"

namespace ropewalk::kernels::cpu::tensors {
namespace {

using tensor::SortEntry;

// A stable radix sort, which passes over the bytes in which all keys agree.
void SortByBytes(SortEntry* entries, SortEntry* spare, int64_t count) {
  uint64_t differing = 0;
  for (int64_t i = 0; i < count; ++i) differing |= entries[i].key ^ entries[0].key;
  SortEntry* from = entries;
  SortEntry* to = spare;
  for (int shift = 0; shift < 64; shift += 8) {
    if ((differing >> shift & 0xFF) == 0) continue;
    std::array<uint32_t, 256> places = {};
    for (int64_t i = 0; i < count; ++i) ++places[from[i].key >> shift & 0xFF];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), 0U);
    for (int64_t i = 0; i < count; ++i) to[places[from[i].key >> shift & 0xFF]++] = from[i];
    std::swap(from, to);
  }
  if (from != entries) std::copy_n(from, count, entries);
}

RW_BASE_VECTORS void RankPieces(const tensor::RankPiecesKernel& kernel, int64_t begin,
                                int64_t end) {
  for (int64_t item = begin; item < end; ++item) RunItem(kernel, item);
}

}  // namespace

void RunRange(const tensor::SortRunsKernel& kernel, int64_t begin, int64_t end) {
  for (int64_t item = begin; item < end; ++item) {
    if (kernel.run == tensor::SortRunsKernel::kShortRun) {
      RunItem(kernel, item);
      continue;
    }
    const auto [place, count] = kernel.ReadRun(
        item, [&](int64_t at, int64_t, SortEntry entry) { kernel.entries[at] = entry; });
    SortByBytes(kernel.entries + place, kernel.spare + place, count);
  }
}

void RunRange(const tensor::RankPiecesKernel& kernel, int64_t begin, int64_t end) {
  RankPieces(kernel, begin, end);
}

}  // namespace ropewalk::kernels::cpu::tensors
