// Eigen factors and solves narrow panels, and what lies beyond a panel is updated in slices. So a
// large matrix uses all threads, lets generation through and can be cancelled, as one call to a
// library could not.
#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <Eigen/Householder>
#include <algorithm>
#include <complex>
#include <limits>

#include "kernels/cpu/tensor/routines.h"
#include "kernels/cpu/tensor/tridiagonal.h"

namespace ropewalk::kernels::cpu::tensors {
namespace {

using Complex = std::complex<double>;
using Eigen::Index;

constexpr Index kPanel = 64;

// One matrix's work. All blocks are passed as one type of view, which keeps compiling short.
template <typename T>
class Algebra {
 public:
  using Dense = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;
  using Vector = Eigen::Matrix<T, Eigen::Dynamic, 1>;
  using View = Eigen::Ref<Dense>;

  explicit Algebra(const Workers& workers) : workers_(workers) {}

  static Eigen::Map<Dense> Of(const tensor::Matrices& all, int64_t matrix) {
    return {reinterpret_cast<T*>(all.At(matrix)), all.rows, all.columns};
  }

  Status Cholesky(View a, int32_t& failed) const {
    failed = 0;
    for (Index j = 0, n = a.rows(); j < n; j += kPanel) {
      const Index width = std::min(kPanel, n - j);
      const Index below = n - j - width;
      const Dense left = a.block(j, 0, width, j).adjoint();
      RW_RETURN_IF_ERROR(Subtract(a.block(j, 0, n - j, j), left, a.block(j, j, n - j, width)));
      View corner = a.block(j, j, width, width);
      if (Eigen::LLT<View>(corner).info() != Eigen::Success) {
        failed = 1;
        break;
      }
      Dense side = a.block(j + width, j, below, width).adjoint();
      RW_RETURN_IF_ERROR(SolvePanel(corner, true, side));
      a.block(j + width, j, below, width) = side.adjoint();
    }
    return OkStatus();
  }

  Status Lu(View a, int32_t* swaps) const {
    for (Index j = 0, n = a.rows(); j < n; j += kPanel) {
      const Index width = std::min(kPanel, n - j);
      const Index end = j + width;
      for (Index i = j; i < end; ++i) swaps[i] = Eliminate(a.middleCols(j, width), i, i - j);
      for (Index column = 0; column < n; ++column) {
        for (Index i = j; i < end && (column < j || column >= end); ++i) {
          std::swap(a(i, column), a(swaps[i] - 1, column));
        }
      }
      Dense corner = a.block(j, j, width, width);
      corner.diagonal().setOnes();
      const View upper = a.block(j, end, width, n - end);
      RW_RETURN_IF_ERROR(SolvePanel(corner, true, upper));
      RW_RETURN_IF_ERROR(
          Subtract(a.block(end, j, n - end, width), upper, a.bottomRightCorner(n - end, n - end)));
    }
    return OkStatus();
  }

  Status Solve(View a, bool lower, View b) const {
    for (Index done = 0, n = a.rows(); done < n; done += kPanel) {
      const Index width = std::min(kPanel, n - done);
      const Index rest = n - done - width;
      const Index j = lower ? done : rest;
      const Index first = lower ? done + width : 0;
      RW_RETURN_IF_ERROR(SolvePanel(a.block(j, j, width, width), lower, b.middleRows(j, width)));
      RW_RETURN_IF_ERROR(Subtract(a.block(first, j, rest, width), b.middleRows(j, width),
                                  b.middleRows(first, rest)));
    }
    return OkStatus();
  }

  Status Qr(View a, View q) const {
    const Index m = a.rows();
    Vector taus(std::min(m, a.cols()));
    Vector scratch(kPanel);
    for (Index j = 0; j < taus.size(); j += kPanel) {
      const Index end = std::min(j + kPanel, taus.size());
      for (Index i = j; i < end; ++i) {
        RW_RETURN_IF_ERROR(workers_.slices.Check());
        double diagonal = 0;
        a.col(i).tail(m - i).makeHouseholderInPlace(taus[i], diagonal);
        a(i, i) = diagonal;
        a.block(i, i + 1, m - i, end - i - 1)
            .applyHouseholderOnTheLeft(a.col(i).tail(m - i - 1), taus[i], scratch.data());
      }
      RW_RETURN_IF_ERROR(Reflect(a.block(j, j, m - j, end - j), &taus[j], false,
                                 a.bottomRightCorner(m - j, a.cols() - end)));
    }
    q.setIdentity();
    return UndoReflections(a, taus, q);
  }

  // `vectors` and `turns` are scratch of a's shape.
  Status Eigh(View a, View vectors, double* turns, double* values, int32_t& failed) const {
    const Index n = a.rows();
    double scale = std::numeric_limits<double>::min();
    failed = 0;
    for (Index j = 0; j < n; ++j) {
      a(j, j) = std::real(a(j, j));
      for (Index i = j; i < n; ++i) {
        a(j, i) = Eigen::numext::conj(a(i, j));
        scale = std::max(scale, Magnitude(a(i, j)));
        failed |= !std::isfinite(Magnitude(a(i, j)));
      }
    }
    std::fill_n(values, n, 0.0);
    if (failed != 0) return OkStatus();
    a /= scale;
    Vector taus(n - 1);
    Eigen::VectorXd beside(n);
    RW_RETURN_IF_ERROR(Tridiagonalize(a, taus, beside.data()));
    for (Index i = 0; i < n; ++i) values[i] = std::real(a(i, i));
    RW_ASSIGN_OR_RETURN(const bool converged,
                        Diagonalize(n, values, beside.data(), turns,
                                    reinterpret_cast<double*>(vectors.data()), workers_));
    failed = !converged;
    for (Index i = 0; i < n; ++i) values[i] *= scale;
    std::copy_n(turns, n * n, vectors.data());
    RW_RETURN_IF_ERROR(UndoReflections(a.bottomRows(n - 1), taus, vectors.bottomRows(n - 1)));
    a = vectors;
    return OkStatus();
  }

 private:
  static constexpr bool kComplex = std::is_same_v<T, Complex>;
  static constexpr double kTermCost = kComplex ? 2 : 0.5;

  // As LAPACK measures a pivot.
  static double Magnitude(T x) { return std::abs(std::real(x)) + std::abs(std::imag(x)); }

  // Read row by row, each matrix is its transpose, and so the operands change places.
  Status Times(const Eigen::Ref<const Dense>& a, const Eigen::Ref<const Dense>& b,
               simd::Update update, View c) const {
    return Compute(
        tensor::MatrixProduct{.type = kComplex ? tensor::Type::kC128 : tensor::Type::kF64,
                              .m = c.cols(),
                              .n = c.rows(),
                              .k = a.cols(),
                              .a = {b.data(), 0, b.outerStride()},
                              .b = {a.data(), 0, a.outerStride()},
                              .c = c.data(),
                              .c_row_stride = c.outerStride()},
        workers_, update);
  }

  Status Subtract(const Eigen::Ref<const Dense>& a, const Eigen::Ref<const Dense>& b,
                  const View& c) const {
    return a.cols() == 0 ? OkStatus() : Times(a, b, simd::Update::kSubtract, c);
  }

  // Each column is solved by itself, so the bits do not depend on the slices.
  Status SolvePanel(const View& a, bool lower, View b) const {
    const double cost = kTermCost * static_cast<double>(a.size());
    return workers_.slices.ForEach(b.cols(), cost, [&](int64_t begin, int64_t end) {
      const Index n = a.rows();
      for (Index column = begin; column < end; ++column) {
        T* x = &b(0, column);
        for (Index step = 0; step < n; ++step) {
          const Index i = lower ? step : n - 1 - step;
          const Index first = lower ? i + 1 : 0;
          const T solved = x[i] /= a(i, i);
          Eigen::Map<Vector>(x + first, n - 1 - step) -=
              solved * a.col(i).segment(first, n - 1 - step);
        }
      }
    });
  }

  // One step of partial pivoting within a panel. Returns the pivot's row, counted from 1.
  static int32_t Eliminate(View panel, Index row, Index column) {
    Index pivot = row;
    for (Index i = row + 1; i < panel.rows(); ++i) {
      if (Magnitude(panel(i, column)) > Magnitude(panel(pivot, column))) pivot = i;
    }
    panel.row(row).swap(panel.row(pivot));
    auto factors = panel.col(column).tail(panel.rows() - row - 1);
    if (const T value = panel(row, column); value != T{0}) {
      for (T& factor : factors) factor /= value;
    }
    for (Index j = column + 1; j < panel.cols(); ++j) {
      panel.col(j).tail(factors.size()) -= T{panel(row, j)} * factors;
    }
    return static_cast<int32_t>(pivot + 1);
  }

  // Applies a panel's reflections I - tau v v* to c in turn, or with `undo` their inverses from
  // last to first. Together they are I - V S V*, with S triangular.
  Status Reflect(const View& panel, const T* taus, bool undo, const View& c) const {
    if (c.cols() == 0) return OkStatus();
    const Index width = panel.cols();
    const Dense v = panel.template triangularView<Eigen::UnitLower>();
    const Dense adjoint = v.adjoint();
    Dense overlaps(width, width);
    RW_RETURN_IF_ERROR(Times(adjoint, v, simd::Update::kStore, overlaps));
    Dense s = Dense::Zero(width, width);
    for (Index i = 0; i < width; ++i) {
      for (Index j = 0; j < i; ++j) s.row(i) -= taus[i] * overlaps(i, j) * s.row(j);
      s(i, i) = taus[i];
    }
    if (undo) s.adjointInPlace();
    Dense projected(width, c.cols());
    Dense scaled(width, c.cols());
    RW_RETURN_IF_ERROR(Times(adjoint, c, simd::Update::kStore, projected));
    RW_RETURN_IF_ERROR(Times(s, projected, simd::Update::kStore, scaled));
    return Subtract(v, scaled, c);
  }

  Status UndoReflections(View stored, const Vector& taus, View c) const {
    for (Index j = RoundUp(taus.size(), kPanel) - kPanel; j >= 0; j -= kPanel) {
      const Index rows = stored.rows() - j;
      RW_RETURN_IF_ERROR(Reflect(stored.block(j, j, rows, std::min(kPanel, taus.size() - j)),
                                 &taus[j], true, c.bottomRows(rows)));
    }
    return OkStatus();
  }

  // Column j loses conj(w[j]) v + conj(v[j]) w.
  static void SubtractBothWays(View a, const Vector& v, const Vector& w, Index begin, Index end) {
    if constexpr (kComplex) {
      for (Index j = begin; j < end; ++j) a.col(j) -= std::conj(w[j]) * v + std::conj(v[j]) * w;
    } else {
      SubtractFromColumns({a.data(), a.rows(), a.outerStride()}, v.data(), w.data(), begin, end);
    }
  }

  static void Dot(View a, const Vector& v, Index begin, Index end, Vector& products) {
    if constexpr (kComplex) {
      for (Index j = begin; j < end; ++j) products[j] = a.col(j).dot(v);
    } else {
      DotColumns({a.data(), a.rows(), a.outerStride()}, v.data(), begin, end, products.data());
    }
  }

  // Reflects both sides of a whole Hermitian matrix, and keeps each vector below the diagonal.
  // H A H* = A - v w* - w v*, where w = conj(tau) A v - |tau|^2 (v* A v) v / 2. All but the first
  // column wait for that until the next reflection reads them, which saves a pass over the matrix.
  Status Tridiagonalize(View a, Vector& taus, double* beside) const {
    Vector last_v;
    Vector last_w;
    for (Index i = 0, size = a.rows() - 1; size > 0; ++i, --size) {
      a.col(i).tail(size).makeHouseholderInPlace(taus[i], beside[i]);
      a(i + 1, i) = 1;
      const Vector v = a.col(i).tail(size);
      const View rest = a.bottomRightCorner(size, size);
      const double cost = kTermCost * 4 * static_cast<double>(size * kColumnsAtOnce);
      Vector w(size);
      const auto pass = [&](int64_t begin, int64_t end) {
        for (Index j = begin * kColumnsAtOnce; j < end * kColumnsAtOnce; j += kColumnsAtOnce) {
          const Index until = std::min(j + kColumnsAtOnce, size);
          if (i > 0) SubtractBothWays(rest, last_v, last_w, j, until);
          Dot(rest, v, j, until, w);
        }
      };
      RW_RETURN_IF_ERROR(workers_.slices.ForEach(DivideUp(size, kColumnsAtOnce), cost, pass));
      const double along = std::norm(taus[i]) * std::real(v.dot(w)) / 2;
      w = Eigen::numext::conj(taus[i]) * w - along * v;
      SubtractBothWays(rest, v, w, 0, 1);
      last_v = v.tail(size - 1);
      last_w = w.tail(size - 1);
    }
    return OkStatus();
  }

  Workers workers_;
};

// Calls body(algebra, index) for each matrix. `factor` times the size of the problem is its cost.
template <typename Body>
Status ForEachMatrix(const tensor::Matrices& a, int64_t factor, const Workers& workers,
                     const Body& body) {
  const double cost = 1000 + static_cast<double>(a.rows * a.columns * a.parts() * a.parts()) *
                                 static_cast<double>(factor);
  return workers.slices.ForEachNested(a.batch, cost, [&](int64_t i, const Slices& slices) {
    const Workers inner = {workers.device, workers.simd, slices};
    return a.complex ? body(Algebra<Complex>(inner), i) : body(Algebra<double>(inner), i);
  });
}

}  // namespace

Status Compute(const tensor::Cholesky& task, const Workers& workers) {
  return ForEachMatrix(task.a, task.a.rows, workers, [&](const auto& algebra, int64_t i) {
    return algebra.Cholesky(algebra.Of(task.a, i), task.failed[i]);
  });
}

Status Compute(const tensor::Lu& task, const Workers& workers) {
  return ForEachMatrix(task.a, task.a.rows, workers, [&](const auto& algebra, int64_t i) {
    return algebra.Lu(algebra.Of(task.a, i), task.swaps + i * task.a.rows);
  });
}

Status Compute(const tensor::TriangularSolve& task, const Workers& workers) {
  return ForEachMatrix(task.a, task.b.columns, workers, [&](const auto& algebra, int64_t i) {
    return algebra.Solve(algebra.Of(task.a, i), task.lower, algebra.Of(task.b, i));
  });
}

Status Compute(const tensor::Qr& task, const Workers& workers) {
  return ForEachMatrix(task.a, 2 * task.q.columns, workers, [&](const auto& algebra, int64_t i) {
    return algebra.Qr(algebra.Of(task.a, i), algebra.Of(task.q, i));
  });
}

Status Compute(const tensor::Eigh& task, const Workers& workers) {
  const tensor::Matrices& a = task.a;
  const int64_t size = a.rows * a.rows;
  RW_ASSIGN_OR_RETURN(
      const Buffer scratch,
      workers.device.Allocate(a.batch * size * (a.parts() + 1) * int64_t{sizeof(double)}));
  tensor::Matrices vectors = a;
  vectors.data = reinterpret_cast<double*>(scratch.get());
  return ForEachMatrix(a, 8 * a.rows, workers, [&](const auto& algebra, int64_t i) {
    return algebra.Eigh(algebra.Of(a, i), algebra.Of(vectors, i), vectors.At(a.batch) + i * size,
                        task.values + i * a.rows, task.failed[i]);
  });
}

}  // namespace ropewalk::kernels::cpu::tensors
