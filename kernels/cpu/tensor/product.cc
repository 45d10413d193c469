#include <algorithm>
#include <memory>

#include "kernels/cpu/tensor/routines.h"

namespace ropewalk::kernels::cpu::tensors {
namespace {

// Packing b costs about as much as multiplying 16 rows with it, so blocks are tall.
constexpr int64_t kMostRows = 88 * simd::kRowUnit;
constexpr int64_t kFewestRows = 4 * simd::kRowUnit;

simd::ProductScratch& ThreadScratch() {
  thread_local const auto scratch = std::make_unique_for_overwrite<simd::ProductScratch>();
  return *scratch;
}

double CyclesPerTerm(tensor::Type type) {
  if (tensor::SizeOf(type) == 1) return 1.0 / 64;
  if (tensor::IsInteger(type) && tensor::SizeOf(type) == 8) return 1.0 / 2;
  return tensor::SizeOf(tensor::TypeOfSums(type)) * (tensor::IsComplex(type) ? 2.0 : 1.0) / 96;
}

const void* Offset(const tensor::ProductOperand& x, tensor::Type type, int64_t matrix, int64_t row,
                   int64_t column) {
  return static_cast<const std::byte*>(x.data) +
         (matrix * x.batch_stride + row * x.row_stride + column * x.column_stride) *
             tensor::SizeOf(type);
}

}  // namespace

Status Compute(const tensor::MatrixProduct& p, const Workers& workers, simd::Update update) {
  const Slices& slices = workers.slices;
  if (p.batch == 0 || p.m == 0 || p.n == 0) return OkStatus();
  const int64_t columns =
      std::min<int64_t>(p.n, simd::kBlockRowBytes / tensor::SizeOf(tensor::TypeOfSums(p.type)));
  const int64_t across = DivideUp(p.n, columns);
  const double term_cost =
      CyclesPerTerm(p.type) * static_cast<double>(RoundUp<int64_t>(columns, 32));
  const auto cost_of = [&](int64_t rows, int64_t depth) {
    return 200 + term_cost * static_cast<double>((rows + 16) * (depth + 8));
  };

  int64_t down = DivideUp(p.m, kMostRows);
  const auto block_rows = [&] { return RoundUp<int64_t>(DivideUp(p.m, down), simd::kRowUnit); };
  // More blocks, until the threads have equal shares or so many that the odd one matters little.
  for (; block_rows() > kFewestRows; ++down) {
    const int64_t blocks = p.batch * across * down;
    const bool brief =
        cost_of(block_rows(), std::min<int64_t>(p.k, simd::kDepthUnit)) <= 4.0 * Slices::kSliceCost;
    if (brief && (blocks % slices.threads() == 0 || blocks >= 8 * slices.threads())) break;
  }
  const int64_t rows = std::min(block_rows(), p.m);
  down = DivideUp(p.m, rows);
  const int64_t span =
      simd::kDepthUnit *
      static_cast<int64_t>(std::max(1.0, Slices::kSliceCost / cost_of(rows, simd::kDepthUnit)));

  int64_t first = 0;
  do {
    const int64_t depth = std::min(span, p.k - first);
    const auto multiply_blocks = [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t matrix = i / (across * down);
        const int64_t row = i / across % down * rows;
        const int64_t column = i % across * columns;
        tensor::MatrixProduct block = p;
        block.m = std::min(rows, p.m - row);
        block.n = std::min(columns, p.n - column);
        block.k = depth;
        block.a.data = Offset(p.a, p.type, matrix, row, first);
        block.b.data = Offset(p.b, p.type, matrix, first, column);
        block.c = static_cast<std::byte*>(p.c) +
                  (matrix * p.c_batch_stride + row * p.c_row_stride + column) *
                      tensor::SizeOf(tensor::TypeOfSums(p.type));
        workers.simd.multiply_block(block, update, ThreadScratch());
      }
    };
    RW_RETURN_IF_ERROR(
        slices.ForEach(p.batch * across * down, cost_of(rows, depth), multiply_blocks));
    if (update == simd::Update::kStore) update = simd::Update::kAdd;
  } while ((first += span) < p.k);
  return OkStatus();
}

}  // namespace ropewalk::kernels::cpu::tensors
