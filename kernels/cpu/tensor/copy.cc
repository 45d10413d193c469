#include <algorithm>
#include <cstring>

#include "kernels/cpu/tensor/loops.h"

namespace ropewalk::kernels::cpu::tensors {
namespace {

// Rows that are read across are copied in tiles, so that each cache line is used whole.
class TiledRows {
 public:
  explicit TiledRows(const tensor::CopyKernel& kernel) : kernel_(kernel) {}

  void Add(const std::byte* from, std::byte* to, int64_t length) {
    rows_[count_++] = {from, to, length};
    if (count_ == kTile) Flush();
  }

  void Flush() {
    const int size = kernel_.size;
    const int64_t from_stride = kernel_.walk.InnerStride(tensor::CopyKernel::kFrom);
    const int64_t to_stride = kernel_.walk.InnerStride(tensor::CopyKernel::kTo);
    for (int64_t column = 0, busy = count_; busy > 0; column += kTile) {
      busy = 0;
      for (int i = 0; i < count_; ++i) {
        const Row& row = rows_[i];
        if (column >= row.length) continue;
        CopyRun(size, row.from + column * from_stride * size, from_stride,
                row.to + column * to_stride * size, to_stride,
                std::min(kTile, row.length - column));
        ++busy;
      }
    }
    count_ = 0;
  }

 private:
  static constexpr int64_t kTile = 32;
  struct Row {
    const std::byte* from;
    std::byte* to;
    int64_t length;
  };

  const tensor::CopyKernel& kernel_;
  int count_ = 0;
  Row rows_[kTile];
};

template <int kSize>
void Repeat(const std::byte* from, std::byte* to, int64_t count) {
  // Whole lines at a time, which the compiler turns into vector stores.
  constexpr int kLine = 64;
  std::byte line[kLine];
  for (int at = 0; at < kLine; at += kSize) std::memcpy(line + at, from, kSize);
  int64_t at = 0;
  for (; at + kLine <= count * kSize; at += kLine) std::memcpy(to + at, line, kLine);
  for (; at < count * kSize; at += kSize) std::memcpy(to + at, line, kSize);
}

}  // namespace

void CopyRun(int size, const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
             int64_t count) {
  if (from_stride == 1 && to_stride == 1) {
    std::memcpy(to, from, count * size);
    return;
  }
  tensor::VisitSize(size, [&]<int kSize>(tensor::Bytes<kSize>) {
    if (from_stride == 0 && to_stride == 1) return Repeat<kSize>(from, to, count);
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(to + i * to_stride * kSize, from + i * from_stride * kSize, kSize);
    }
  });
}

void RunRange(const tensor::CopyKernel& kernel, int64_t begin, int64_t end) {
  const int size = kernel.size;
  const int64_t from_stride = kernel.walk.InnerStride(tensor::CopyKernel::kFrom);
  const int64_t to_stride = kernel.walk.InnerStride(tensor::CopyKernel::kTo);
  const int64_t table_stride = kernel.walk.InnerStride(tensor::CopyKernel::kTable);
  const bool across = from_stride * size >= 64 && kernel.walk.rank > 1;
  TiledRows tiles(kernel);
  kernel.walk.ForEachRun<3>(0, begin, end, [&](int64_t, int64_t length, const int64_t* offsets) {
    const std::byte* from = kernel.from + offsets[tensor::CopyKernel::kFrom] * size;
    std::byte* to = kernel.to + offsets[tensor::CopyKernel::kTo] * size;
    if (kernel.table != nullptr) {
      const int64_t* table = kernel.table + offsets[tensor::CopyKernel::kTable];
      if (table_stride != 0) {
        return tensor::VisitSize(size, [&]<int kSize>(tensor::Bytes<kSize>) {
          for (int64_t i = 0; i < length; ++i) {
            const int64_t at = i * from_stride + table[i * table_stride] * kernel.table_scale;
            std::memcpy(to + i * to_stride * kSize, from + at * kSize, kSize);
          }
        });
      }
      from += *table * kernel.table_scale * size;
    }
    across ? tiles.Add(from, to, length) : CopyRun(size, from, from_stride, to, to_stride, length);
  });
  tiles.Flush();
}

}  // namespace ropewalk::kernels::cpu::tensors
