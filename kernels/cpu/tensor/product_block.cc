// One block of a matrix product, for every type. A chunk of b is packed into panels that stay in
// the second-level cache, and a few rows of a at a time are run along them.
//
// Each chunk of 256 steps is summed in order from zero, and the chunks are then added in order. For
// f32 these are the bits of generation's kernel.
#include <algorithm>
#include <complex>
#include <cstring>

#include "kernels/cpu/simd/entry_points.h"
#include "kernels/cpu/tensor/product_lanes.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {
namespace {

using tensor::MatrixProduct;
using tensor::Type;

constexpr int kSteps = ProductScratch::kSteps;
constexpr int kTileRows = kMostTileRows;
constexpr int kShortTileRows = kTileRows / 3;
constexpr int kRowsAhead = 4;

// The hardware does not follow short rows that lie a page apart.
template <typename Element>
HWY_INLINE void Prefetch(const Element* row, int count) {
  for (int i = 0; i < count; i += 64 / sizeof(Element)) PrefetchFar(row + i);
}

template <typename Lanes>
struct Tiles {
  using Word = typename Lanes::Word;
  using Value = typename Lanes::Value;
  static constexpr int kHalf = HWY_LANES(Word);
  static constexpr int kColumns = 2 * kHalf;
  // The extra line keeps the rows out of one another's cache sets.
  using RowOfA = Value[kSteps * Lanes::kDepth + 64 / sizeof(Value)];
  using Panel = Value[kSteps][kColumns * Lanes::kDepth];
  using Sums = Word[kTileRows][kColumns];

  template <int kRows>
  static HWY_NOINLINE void Multiply(const RowOfA* a, const Panel& b, int steps, Sums& out) {
    const hn::ScalableTag<Word> words;
    const hn::ScalableTag<Value> values;
    MultiplyTile<Lanes, kRows, 2>(
        0, steps,
        [&](int row, int64_t step) RW_INLINE_LAMBDA {
          Word word;
          std::memcpy(&word, &a[row][step * Lanes::kDepth], sizeof(word));
          return word;
        },
        [&](int v, int64_t step) RW_INLINE_LAMBDA {
          return hn::BitCast(words, hn::Load(values, b[step] + v * kHalf * Lanes::kDepth));
        },
        [&](int row, int v, hn::Vec<decltype(words)> sum)
            RW_INLINE_LAMBDA { hn::StoreU(sum, words, out[row] + v * kHalf); });
  }

  // The rows of `a` past `rows`, up to the next whole tile, are multiplied too.
  static HWY_INLINE void Multiply(const RowOfA* a, int rows, const Panel& b, int steps, Sums& out) {
    if (rows <= kShortTileRows) return Multiply<kShortTileRows>(a, b, steps, out);
    Multiply<kTileRows>(a, b, steps, out);
  }
};

// Integer results are unsigned, so that they wrap.
template <typename Result, typename Word>
HWY_INLINE void UpdateRow(Update update, const Word* HWY_RESTRICT sums, int count,
                          Result* HWY_RESTRICT to) {
  const auto sum = [&](int i) RW_INLINE_LAMBDA {
    if constexpr (std::is_integral_v<Result> && std::is_floating_point_v<Word>) {
      return static_cast<Result>(static_cast<int64_t>(sums[i]));
    } else {
      return static_cast<Result>(sums[i]);
    }
  };
  if (update == Update::kStore) {
    for (int i = 0; i < count; ++i) to[i] = sum(i);
  } else if (update == Update::kAdd) {
    for (int i = 0; i < count; ++i) to[i] += sum(i);
  } else {
    for (int i = 0; i < count; ++i) to[i] -= sum(i);
  }
}

// A complex product is a real one of twice the width and depth: kParts is 2, and an element x + iy
// of b becomes the block [[x, y], [-y, x]].
template <typename Element, typename Lanes, typename Result, int kParts = 1>
class Block {
 public:
  Block(const MatrixProduct& p, ProductScratch& scratch)
      : p_(p),
        a_(reinterpret_cast<typename T::RowOfA*>(scratch.a)),
        b_(reinterpret_cast<typename T::Panel*>(scratch.b)),
        columns_(static_cast<int>(p.n) * kParts) {}

  HWY_NOINLINE void Run(Update update) {
    int64_t first = 0;
    do {
      depth_ = static_cast<int>(HWY_MIN(int64_t{kChunk}, p_.k - first));
      steps_ = DivideUp(depth_ * kParts, Lanes::kDepth);
      PackB(static_cast<const Element*>(p_.b.data) + first * p_.b.row_stride);
      if constexpr (kCorrects) FindColumnTerms();
      for (int64_t row = 0; row < p_.m; row += kTileRows) {
        const int rows = static_cast<int>(HWY_MIN(int64_t{kTileRows}, p_.m - row));
        const Element* from = static_cast<const Element*>(p_.a.data) + row * p_.a.row_stride +
                              first * p_.a.column_stride;
        PackA(from, rows);
        MultiplyRows(row, rows, from, update);
      }
      if (update == Update::kStore) update = Update::kAdd;
    } while ((first += kChunk) < p_.k);
  }

 private:
  using T = Tiles<Lanes>;
  using Value = typename Lanes::Value;
  static constexpr int kDepth = Lanes::kDepth;
  static constexpr int kChunk = kSteps * kDepth / kParts;  // in elements
  static constexpr int kWidest = kBlockRowBytes / sizeof(Result);
  static constexpr bool kCorrects = sizeof(Element) == 1 && kMultipliesBytes;

  void PackA(const Element* from, int rows) {
    const int offset = kCorrects ? kSignedZero : -p_.a.zero_point;
    for (int row = 0; row < rows; ++row) {
      const Element* values = from + row * p_.a.row_stride;
      Read(values, p_.a.column_stride, depth_, offset, a_[row]);
      for (int i = depth_ * kParts; i < steps_ * kDepth; ++i) a_[row][i] = 0;
      if constexpr (kCorrects) {
        int32_t sum = 0;
        for (int i = 0; p_.b.zero_point != 0 && i < depth_; ++i) {
          sum += static_cast<int8_t>(a_[row][i] - kSignedZero);
        }
        row_terms_[row] = p_.b.zero_point * (sum - depth_ * p_.a.zero_point);
      }
    }
    // Leftovers of another type could be subnormal, and slow.
    for (int row = rows; row < (rows <= kShortTileRows ? kShortTileRows : kTileRows); ++row) {
      std::memset(a_[row], 0, steps_ * sizeof(typename T::Word));
    }
  }

  void PackB(const Element* from) {
    const int offset = kCorrects ? 0 : -p_.b.zero_point;
    const int padded = RoundUp(columns_, T::kColumns);
    if (kParts == 1 && p_.b.column_stride != 1) return PackColumnsOfB(from, offset, padded);
    alignas(64) Value rows[kDepth * kParts][kWidest];
    for (auto& row : rows) std::fill(row + columns_, row + padded, Value{0});
    for (int step = 0; step < steps_; step += kParts) {
      for (int d = 0; d < kDepth; ++d) {
        const int k = step / kParts * kDepth + d;
        if (k + kRowsAhead < depth_ && p_.b.column_stride == 1) {
          Prefetch(from + (k + kRowsAhead) * p_.b.row_stride, columns_ / kParts);
        }
        if (k < depth_) {
          Read(from + k * p_.b.row_stride, p_.b.column_stride, columns_ / kParts, offset, rows[d]);
        } else {
          std::fill_n(rows[d], columns_, Value{0});
        }
      }
      for (int first = 0; first < padded; first += T::kColumns) {
        Value* HWY_RESTRICT to = b_[first / T::kColumns][step];
        for (int i = 0; i < T::kColumns; ++i) {
          for (int d = 0; d < kDepth; ++d) to[i * kDepth + d] = rows[d][first + i];
        }
        if constexpr (kParts == 2) {
          Value* HWY_RESTRICT turned = b_[first / T::kColumns][step + 1];
          for (int i = 0; i < T::kColumns; i += 2) {
            turned[i] = -rows[0][first + i + 1];
            turned[i + 1] = rows[0][first + i];
          }
        }
      }
    }
  }

  // For a b that is stored as its transpose, as a layer's weight is.
  void PackColumnsOfB(const Element* from, int offset, int padded) {
    constexpr int kGroup = 4;
    alignas(64) Value columns[kGroup][kSteps * kDepth];
    for (int first = 0; first < padded; first += kGroup) {
      for (int i = 0; i < kGroup; ++i) {
        const int count = first + i < columns_ ? depth_ : 0;
        if (count > 0) {
          Read(from + (first + i) * p_.b.column_stride, p_.b.row_stride, count, offset, columns[i]);
        }
        std::fill(columns[i] + count, columns[i] + steps_ * kDepth, Value{0});
      }
      typename T::Panel& panel = b_[first / T::kColumns];
      for (int step = 0; step < steps_; ++step) {
        for (int i = 0; i < kGroup; ++i) {
          std::memcpy(&panel[step][(first % T::kColumns + i) * kDepth], &columns[i][step * kDepth],
                      sizeof(typename T::Word));
        }
      }
    }
  }

  // sum (a - za)(b - zb) = sum (a + s) b - (s + za) sum b - zb sum (a - za), with s = kSignedZero.
  void FindColumnTerms() {
    std::memset(a_, 1, kShortTileRows * sizeof(*a_));
    for (int first = 0; first < columns_; first += T::kColumns) {
      typename T::Sums sums;
      T::Multiply(a_, 1, b_[first / T::kColumns], steps_, sums);
      for (int i = 0; i < T::kColumns; ++i) {
        column_terms_[first + i] = (kSignedZero + p_.a.zero_point) * sums[0][i];
      }
    }
  }

  HWY_INLINE void MultiplyRows(int64_t first_row, int rows, const Element* from, Update update) {
    const int64_t stride = p_.c_row_stride * kParts;
    // The next tile of `a` is fetched meanwhile, a few rows with each panel.
    const int64_t end = p_.a.column_stride == 1 ? HWY_MIN(2 * kTileRows, p_.m - first_row) : 0;
    int ahead = kTileRows;
    for (int first = 0; first < columns_; first += T::kColumns) {
      for (int i = 0; i < 2 && ahead < end; ++i) Prefetch(from + ahead++ * p_.a.row_stride, depth_);
      Result* to = static_cast<Result*>(p_.c) + first_row * stride + first;
      const int count = HWY_MIN(T::kColumns, columns_ - first);
      for (int row = 0; row < rows; ++row) {
        __builtin_prefetch(to + row * stride, 1);
        __builtin_prefetch(to + row * stride + count - 1, 1);
      }
      alignas(64) typename T::Sums sums;
      T::Multiply(a_, rows, b_[first / T::kColumns], steps_, sums);
      for (int row = 0; row < rows; ++row) {
        if constexpr (kCorrects) {
          for (int i = 0; i < T::kColumns; ++i) {
            sums[row][i] -= column_terms_[first + i] + row_terms_[row];
          }
        }
        UpdateRow(update, sums[row], count, to + row * stride);
      }
    }
  }

  const MatrixProduct& p_;
  typename T::RowOfA* a_;
  typename T::Panel* b_;
  int columns_;  // of values
  int depth_ = 0;
  int steps_ = 0;
  int32_t column_terms_[kCorrects ? kWidest : 1];
  int32_t row_terms_[kTileRows];
};

// A matrix times a vector would leave all lanes but one idle, so here 16 logical lanes go along the
// sum.
template <typename T>
void MultiplyByVector(const MatrixProduct& p, Update update) {
  const auto* b = static_cast<const T*>(p.b.data);
  for (int64_t row = 0; row < p.m; ++row) {
    const T* a = static_cast<const T*>(p.a.data) + row * p.a.row_stride;
    for (int64_t first = 0; first < p.k; first += kDepthUnit) {
      const int64_t end = HWY_MIN(first + kDepthUnit, p.k);
      const hn::ScalableTag<T> tag;
      alignas(64) T lanes[16] = {};
      int64_t i = first;
      for (; i + 16 <= end; i += 16) {
        RW_UNROLL
        for (int v = 0; v < 16; v += HWY_LANES(T)) {
          hn::Store(hn::MulAdd(hn::LoadU(tag, a + i + v), hn::LoadU(tag, b + i + v),
                               hn::Load(tag, lanes + v)),
                    tag, lanes + v);
        }
      }
      T sum = 0;
      for (; i < end; ++i) sum += a[i] * b[i];
      for (const T lane : lanes) sum += lane;
      UpdateRow(first > 0 && update == Update::kStore ? Update::kAdd : update, &sum, 1,
                static_cast<T*>(p.c) + row * p.c_row_stride);
    }
  }
}

template <typename T>
void MultiplyReal(const MatrixProduct& p, Update update, ProductScratch& scratch) {
  // The result's stride tells a whole vector from the last column of a wider matrix.
  if (p.n == 1 && p.c_row_stride == 1 && p.k > 0 && p.a.column_stride == 1 && p.b.row_stride == 1) {
    return MultiplyByVector<T>(p, update);
  }
  Block<T, PlainLanes<T>, T>(p, scratch).Run(update);
}

}  // namespace

void MultiplyBlock(const MatrixProduct& p, Update update, ProductScratch& scratch) {
  using Singles = PlainLanes<float>;
  using Doubles = PlainLanes<double>;
  switch (p.type) {
    case Type::kF16:
      return Block<HalfBits<DType::kF16>, Singles, float>(p, scratch).Run(update);
    case Type::kBF16:
      return Block<HalfBits<DType::kBF16>, Singles, float>(p, scratch).Run(update);
    case Type::kF32:
      return MultiplyReal<float>(p, update, scratch);
    case Type::kF64:
      return MultiplyReal<double>(p, update, scratch);
    case Type::kC64:
      return Block<std::complex<float>, Singles, float, 2>(p, scratch).Run(update);
    case Type::kC128:
      return Block<std::complex<double>, Doubles, double, 2>(p, scratch).Run(update);
    case Type::kU8:
    case Type::kS8:
      return Block<int8_t, ByteLanes, uint32_t>(p, scratch).Run(update);
    case Type::kU16:
    case Type::kS16:
      // A chunk's sum is below 2^39, so doubles hold it exactly.
      return Block<int16_t, Doubles, uint64_t>(p, scratch).Run(update);
    case Type::kU32:
    case Type::kS32:
      return Block<uint32_t, PlainLanes<uint32_t>, uint32_t>(p, scratch).Run(update);
    case Type::kU64:
    case Type::kS64:
      return Block<uint64_t, PlainLanes<uint64_t>, uint64_t>(p, scratch).Run(update);
  }
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
