#include "kernels/cuda/blas.h"

#include <algorithm>

namespace ropewalk::cuda {
namespace {

Status Checked(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return OkStatus();
  return Internal("cuBLAS failed to {}, with status {}", doing, static_cast<int>(status));
}

cublasOperation_t Operation(bool transpose) { return transpose ? CUBLAS_OP_T : CUBLAS_OP_N; }

}  // namespace

Blas::~Blas() {
  if (handle_ != nullptr) cublas_.destroy(handle_);
}

Status Blas::Open(cudaStream_t stream) {
  if (handle_ != nullptr) return OkStatus();
  RW_ASSIGN_OR_RETURN(cublas_, LoadCublas());
  RW_RETURN_IF_ERROR(Checked(cublas_.create(&handle_), "start"));
  RW_RETURN_IF_ERROR(Checked(cublas_.set_stream(handle_, stream), "take a stream"));
  // Otherwise the parts of a split sum may be added in the output's type.
  return Checked(cublas_.set_math_mode(handle_, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
                 "set its math mode");
}

Status Blas::Multiply(const DenseProduct& p, cudaStream_t stream) {
  if (IsQuantized(p.type)) {
    return InvalidArgument("a dense product takes F32, F16 or BF16, not {}", Info(p.type).name);
  }
  if (std::min({p.batch, p.m, p.n, p.k}) < 0) {
    return InvalidArgument("a dense product of {} times [{}, {}] by [{}, {}] has a negative size",
                           p.batch, p.m, p.k, p.k, p.n);
  }
  if (p.batch == 0 || p.m == 0 || p.n == 0) return OkStatus();
  RW_RETURN_IF_ERROR(Open(stream));
  const cudaDataType type = p.type == DType::kF32   ? CUDA_R_32F
                            : p.type == DType::kF16 ? CUDA_R_16F
                                                    : CUDA_R_16BF;
  const float one = 1;
  const float zero = 0;
  const int a_stride = std::max(1, p.transpose_a ? p.m : p.k);
  const int b_stride = std::max(1, p.transpose_b ? p.k : p.n);
  // cuBLAS is column-major, and so sees each matrix transposed: it is asked for b' * a' = c'.
  return Checked(cublas_.gemm(handle_, Operation(p.transpose_b), Operation(p.transpose_a), p.n, p.m,
                              p.k, &one, p.b, type, b_stride, 1LL * p.k * p.n, p.a, type, a_stride,
                              1LL * p.m * p.k, &zero, p.c, type, p.n, 1LL * p.m * p.n, p.batch,
                              CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
                 "multiply");
}

}  // namespace ropewalk::cuda
