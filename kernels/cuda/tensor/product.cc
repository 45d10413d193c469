#include <algorithm>
#include <limits>

#include "kernels/cuda/tensor/routines.h"

namespace ropewalk::kernels::cuda::tensors {
namespace {

Status Checked(cublasStatus_t status, const char* doing) {
  return LibraryStatus("cuBLAS", status, doing);
}

Status CheckSizes(std::initializer_list<int64_t> sizes) {
  if (std::max(sizes) <= std::numeric_limits<int>::max()) return OkStatus();
  return InvalidArgument("a size of {} is above cuBLAS's 2^31 - 1", std::max(sizes));
}

cudaDataType DataType(tensor::Type type) {
  constexpr cudaDataType kTypes[] = {CUDA_R_16BF, CUDA_R_16F, CUDA_R_32F,
                                     CUDA_R_64F,  CUDA_C_32F, CUDA_C_64F};
  return kTypes[static_cast<int>(type) - static_cast<int>(tensor::Type::kBF16)];
}

// cuBLAS is column-major, and so sees a matrix that is stored in rows as its transpose.
struct Layout {
  Layout(const tensor::ProductOperand& x, int64_t rows, int64_t columns) {
    const bool in_rows = x.column_stride == 1 && (rows == 1 || x.row_stride >= columns);
    operation = in_rows ? CUBLAS_OP_N : CUBLAS_OP_T;
    leading = in_rows ? std::max(x.row_stride, columns) : std::max(x.column_stride, rows);
  }

  cublasOperation_t operation;
  int64_t leading;
};

}  // namespace

Status Libraries::OpenBlas() {
  if (blas_ != nullptr) return OkStatus();
  RW_ASSIGN_OR_RETURN(cublas_, LoadCublas());
  RW_RETURN_IF_ERROR(Checked(cublas_.create(&blas_), "start"));
  RW_RETURN_IF_ERROR(Checked(cublas_.set_stream(blas_, stream_), "take a stream"));
  // Otherwise the parts of a split sum may be added in the output's type.
  return Checked(cublas_.set_math_mode(blas_, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
                 "set its math mode");
}

Status Libraries::Compute(const tensor::MatrixProduct& p, const StopCondition& /*stop*/) {
  const Layout a(p.a, p.m, std::max<int64_t>(p.k, 1));
  const Layout b(p.b, std::max<int64_t>(p.k, 1), p.n);
  RW_RETURN_IF_ERROR(CheckSizes({p.batch, p.m, p.n, p.k, a.leading, b.leading, p.c_row_stride}));
  RW_RETURN_IF_ERROR(OpenBlas());
  const cudaDataType type = DataType(p.type);
  const cudaDataType result = DataType(tensor::TypeOfSums(p.type));
  const bool doubles = type == CUDA_R_64F || type == CUDA_C_64F;
  // As real or as complex numbers.
  alignas(16) static constexpr float kSingleOne[2] = {1, 0};
  alignas(16) static constexpr double kDoubleOne[2] = {1, 0};
  alignas(16) static constexpr double kZero[2] = {};
  const void* one = doubles ? static_cast<const void*>(kDoubleOne) : kSingleOne;
  const auto size = [](int64_t value) { return static_cast<int>(value); };
  // It is asked for b' * a' = c'.
  return Checked(
      cublas_.gemm(blas_, b.operation, a.operation, size(p.n), size(p.m), size(p.k), one, p.b.data,
                   type, size(b.leading), p.b.batch_stride, p.a.data, type, size(a.leading),
                   p.a.batch_stride, kZero, p.c, result, size(p.c_row_stride), p.c_batch_stride,
                   size(p.batch), doubles ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                   CUBLAS_GEMM_DEFAULT),
      "multiply");
}

Status Libraries::Compute(const tensor::TriangularSolve& task, const StopCondition& stop) {
  const tensor::Matrices& a = task.a;
  const tensor::Matrices& b = task.b;
  RW_RETURN_IF_ERROR(CheckSizes({b.rows, b.columns}));
  RW_RETURN_IF_ERROR(OpenBlas());
  const auto m = static_cast<int>(b.rows);
  const auto solve = [&]<typename T>(CublasTrsm<T> trsm, T one, int64_t i) {
    return trsm(blas_, CUBLAS_SIDE_LEFT,
                task.lower ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_N,
                CUBLAS_DIAG_NON_UNIT, m, static_cast<int>(b.columns), &one,
                reinterpret_cast<const T*>(a.At(i)), m, reinterpret_cast<T*>(b.At(i)), m);
  };
  for (int64_t i = 0; i < a.batch; ++i) {
    RW_RETURN_IF_ERROR(stop.Check());
    RW_RETURN_IF_ERROR(Checked(a.complex ? solve(cublas_.complex_trsm, cuDoubleComplex{1, 0}, i)
                                         : solve(cublas_.real_trsm, 1.0, i),
                               "solve"));
  }
  return OkStatus();
}

}  // namespace ropewalk::kernels::cuda::tensors
