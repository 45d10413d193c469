#include "kernels/cpu/tensor/tridiagonal.h"

#include <Eigen/Core>
#include <Eigen/Jacobi>
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#include "kernels/cpu/tensor/vector_targets.h"

namespace ropewalk::kernels::cpu::tensors {
namespace {

using Four = double __attribute__((vector_size(4 * sizeof(double))));

template <int kColumns>
[[gnu::always_inline]] inline void DotSome(const double* first, int64_t rows, int64_t stride,
                                           const double* v, double* products) {
  Four sums[kColumns] = {};
  int64_t i = 0;
  for (; i + 4 <= rows; i += 4) {
    Four factors;
    std::memcpy(&factors, v + i, sizeof(Four));
    RW_UNROLL
    for (int j = 0; j < kColumns; ++j) {
      Four values;
      std::memcpy(&values, first + j * stride + i, sizeof(Four));
      sums[j] += values * factors;
    }
  }
  for (int j = 0; j < kColumns; ++j) {
    const double* column = first + j * stride;
    double even = sums[j][0] + sums[j][2];
    double odd = sums[j][1] + sums[j][3];
    if (i + 2 <= rows) {
      even += column[i] * v[i];
      odd += column[i + 1] * v[i + 1];
    }
    products[j] = even + odd;
    if (rows % 2 != 0) products[j] += column[rows - 1] * v[rows - 1];
  }
}

struct Rotation {
  double cos, sin;
};

// Rotations of columns `first` and the next, then of that one and the next, and so on.
struct Sweep {
  int64_t first, rotations;
};

struct Sweeps {
  std::vector<Sweep> sweeps;
  std::vector<Rotation> rotations;
};

// The eigenvectors' rows are independent. So rotations are collected, and then a strip of rows that
// stays in a core's cache goes through them all.
class Turning {
 public:
  Turning(int64_t n, double* strips, const Workers& workers)
      : n_(n), strips_(strips), workers_(workers) {
    std::fill_n(strips, n * n, 0.0);
    for (int64_t i = 0; i < n; ++i) At(i, i) = 1;
  }

  // One thread does `meanwhile`, before it joins the others.
  Status Apply(const Sweeps& sweeps, absl::FunctionRef<void()> meanwhile) const {
    const auto turn = workers_.simd.wide_vectors ? TurnWide : TurnBase;
    const auto work = [&](int64_t begin, int64_t end) {
      if (begin == 0) meanwhile();
      for (int64_t strip = std::max<int64_t>(begin, 1) - 1; strip < end - 1; ++strip) {
        turn(*this, sweeps, strip * kStripRows);
      }
    };
    return workers_.slices.ForEach(1 + DivideUp(n_, kStripRows),
                                   16.0 * static_cast<double>(sweeps.rotations.size()), work);
  }

  void CopyTo(double* columns) const {
    for (int64_t row = 0; row < n_; row += kStripRows) {
      for (int64_t column = 0; column < n_; ++column) {
        std::copy_n(&At(row, column), RowsFrom(row), columns + column * n_ + row);
      }
    }
  }

 private:
  static constexpr int64_t kStripRows = 32;

  int64_t RowsFrom(int64_t first_row) const { return std::min(kStripRows, n_ - first_row); }
  double& At(int64_t row, int64_t column) const {
    const int64_t first_row = row / kStripRows * kStripRows;
    return strips_[first_row * n_ + column * RowsFrom(first_row) + row - first_row];
  }

  // With a constant number of rows, the column that goes on from turn to turn stays in registers.
  [[gnu::always_inline]] void TurnRows(const Sweeps& all, int64_t first_row, int64_t rows) const {
    const Rotation* rotation = all.rotations.data();
    for (const Sweep& sweep : all.sweeps) {
      double* column = &At(first_row, sweep.first);
      double carried[kStripRows];
      std::copy_n(column, rows, carried);
      for (int64_t k = 0; k < sweep.rotations; ++k, column += rows) {
        const auto [cos, sin] = *rotation++;
        for (int64_t i = 0; i < rows; ++i) {
          const double next = column[rows + i];
          column[i] = cos * carried[i] - sin * next;
          carried[i] = sin * carried[i] + cos * next;
        }
      }
      std::copy_n(carried, rows, column);
    }
  }
  [[gnu::always_inline]] void Turn(const Sweeps& sweeps, int64_t first_row) const {
    if (RowsFrom(first_row) == kStripRows) return TurnRows(sweeps, first_row, kStripRows);
    TurnRows(sweeps, first_row, RowsFrom(first_row));
  }
  RW_BASE_VECTORS static void TurnBase(const Turning& self, const Sweeps& sweeps, int64_t row) {
    self.Turn(sweeps, row);
  }
  RW_WIDE_VECTORS static void TurnWide(const Turning& self, const Sweeps& sweeps, int64_t row) {
    self.Turn(sweeps, row);
  }

  int64_t n_;
  double* strips_;
  const Workers& workers_;
};

// The eigenvalue of the last 2 by 2 corner that is nearer to its last entry.
double WilkinsonShift(double before, double last, double beside) {
  const double half_gap = (before - last) / 2;
  if (half_gap == 0) return last - std::abs(beside);
  const double root = std::copysign(Eigen::numext::hypot(half_gap, beside), half_gap);
  return last - beside * beside / (half_gap + root);
}

// Makes a bulge below the first entry, and chases it off the end.
void QrStep(double* diagonal, double* beside, int64_t first, int64_t last, Sweeps& found) {
  double kept =
      diagonal[first] - WilkinsonShift(diagonal[last - 1], diagonal[last], beside[last - 1]);
  double bulge = beside[first];
  Sweep& sweep = found.sweeps.emplace_back(Sweep{first, 0});
  for (int64_t k = first; k < last && bulge != 0; ++k) {
    Eigen::JacobiRotation<double> givens;
    givens.makeGivens(kept, bulge);
    const double cos = givens.c();
    const double sin = givens.s();
    found.rotations.push_back({cos, sin});
    ++sweep.rotations;
    if (k > first) beside[k - 1] = cos * beside[k - 1] - sin * bulge;
    const double upper[2] = {cos * diagonal[k] - sin * beside[k],
                             sin * diagonal[k] + cos * beside[k]};
    const double lower[2] = {cos * beside[k] - sin * diagonal[k + 1],
                             sin * beside[k] + cos * diagonal[k + 1]};
    diagonal[k] = cos * upper[0] - sin * lower[0];
    diagonal[k + 1] = sin * upper[1] + cos * lower[1];
    kept = beside[k] = cos * upper[1] - sin * lower[1];
    if (k + 1 == last) break;
    bulge = -sin * beside[k + 1];
    beside[k + 1] *= cos;
  }
}

RW_BASE_VECTORS void DotEach(Columns a, const double* v, int64_t begin, int64_t end,
                             double* products) {
  for (; begin + kColumnsAtOnce <= end; begin += kColumnsAtOnce) {
    DotSome<kColumnsAtOnce>(a.first + begin * a.stride, a.rows, a.stride, v, products + begin);
  }
  for (; begin < end; ++begin) {
    DotSome<1>(a.first + begin * a.stride, a.rows, a.stride, v, products + begin);
  }
}

RW_BASE_VECTORS void SubtractEach(Columns a, const double* __restrict v, const double* __restrict w,
                                  int64_t begin, int64_t end) {
  for (int64_t j = begin; j < end; ++j) {
    double* __restrict column = a.first + j * a.stride;
    for (int64_t i = 0; i < a.rows; ++i) column[i] -= w[j] * v[i] + v[j] * w[i];
  }
}

}  // namespace

void DotColumns(Columns a, const double* v, int64_t begin, int64_t end, double* products) {
  DotEach(a, v, begin, end, products);
}

void SubtractFromColumns(Columns a, const double* v, const double* w, int64_t begin, int64_t end) {
  SubtractEach(a, v, w, begin, end);
}

StatusOr<bool> Diagonalize(int64_t n, double* diagonal, double* beside, double* vectors,
                           double* scratch, const Workers& workers) {
  constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
  constexpr int64_t kMostRotations = 1 << 14;
  int64_t steps = 0;
  int64_t last = n - 1;
  Sweeps found;
  // Each step takes the last stretch that has not yet split off.
  const auto find_more = [&] {
    while (last > 0 && steps <= 30 * n && std::ssize(found.rotations) < kMostRotations) {
      int64_t first = last;
      while (first > 0 &&
             std::abs(beside[first - 1]) > kEpsilon * (std::abs(diagonal[first - 1]) +
                                                       std::abs(diagonal[first]) + kEpsilon)) {
        --first;
      }
      if (first > 0) beside[first - 1] = 0;
      if (first == last) {
        --last;
        continue;
      }
      QrStep(diagonal, beside, first, last, found);
      ++steps;
    }
  };
  const Turning turning(n, scratch, workers);
  find_more();
  while (!found.sweeps.empty()) {
    const Sweeps ready = std::exchange(found, {});
    RW_RETURN_IF_ERROR(turning.Apply(ready, find_more));
  }
  turning.CopyTo(vectors);
  return steps <= 30 * n;
}

}  // namespace ropewalk::kernels::cpu::tensors
