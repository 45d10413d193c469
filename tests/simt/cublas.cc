// Stands in for cuBLAS. It holds each call to the conditions in the cuBLAS manual, and then
// computes a product plainly, and a triangular solve by the machine's BLAS.
#include <algorithm>
#include <complex>

#include "kernels/cuda/tensor/libraries.h"
#include "kernels/numeric/half.h"
#include "tests/simt/lapack.h"
#include "tests/simt/memory.h"
#include "tests/simt/simulator.h"

struct cublasContext {
  cudaStream_t stream = nullptr;
};

namespace ropewalk::kernels::cuda::tensors {
namespace {

using Number = std::complex<double>;

size_t SizeOf(cudaDataType type) {
  if (type == CUDA_R_16F || type == CUDA_R_16BF) return 2;
  return type == CUDA_R_32F ? 4 : type == CUDA_C_64F ? 16 : 8;
}

bool IsComplex(cudaDataType type) { return type == CUDA_C_32F || type == CUDA_C_64F; }

Number Get(const void* data, cudaDataType type, int64_t index) {
  if (type == CUDA_R_32F) return static_cast<const float*>(data)[index];
  if (type == CUDA_R_64F) return static_cast<const double*>(data)[index];
  if (type == CUDA_C_32F) return static_cast<const std::complex<float>*>(data)[index];
  if (type == CUDA_C_64F) return static_cast<const Number*>(data)[index];
  const uint16_t bits = static_cast<const uint16_t*>(data)[index];
  return type == CUDA_R_16F ? HalfToFloat(bits) : BFloatToFloat(bits);
}

// A batch of matrices of which the product sees `rows` by `columns`, after the operation.
struct Operand {
  const void* data;
  cudaDataType type;
  cublasOperation_t operation;
  int rows, columns, leading;
  long long stride;

  int64_t Index(int batch, int row, int column) const {
    if (operation == CUBLAS_OP_T) std::swap(row, column);
    return batch * stride + int64_t{column} * leading + row;
  }

  bool IsValid(int batches) const {
    if (rows < 0 || columns < 0 || leading < std::max(1, operation == CUBLAS_OP_T ? columns : rows))
      return false;
    if (batches == 0 || rows == 0 || columns == 0) return true;
    const size_t size = SizeOf(type);
    return reinterpret_cast<uintptr_t>(data) % size == 0 &&
           simt::IsDeviceMemory(data, size * (Index(batches - 1, rows - 1, columns - 1) + 1));
  }

  Number At(int batch, int row, int column) const {
    return Get(data, type, Index(batch, row, column));
  }
};

void Put(void* data, cudaDataType type, int64_t index, Number value) {
  const auto single = static_cast<std::complex<float>>(value);
  if (type == CUDA_R_32F) {
    static_cast<float*>(data)[index] = single.real();
  } else if (type == CUDA_R_64F) {
    static_cast<double*>(data)[index] = value.real();
  } else if (type == CUDA_C_32F) {
    static_cast<std::complex<float>*>(data)[index] = single;
  } else if (type == CUDA_C_64F) {
    static_cast<Number*>(data)[index] = value;
  } else {
    static_cast<uint16_t*>(data)[index] =
        type == CUDA_R_16F ? FloatToHalf(single.real()) : FloatToBFloat(single.real());
  }
}

cublasStatus_t Gemm(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m,
                    int n, int k, const void* alpha, const void* a_data, cudaDataType a_type,
                    int lda, long long stride_a, const void* b_data, cudaDataType b_type, int ldb,
                    long long stride_b, const void* beta, void* c_data, cudaDataType c_type,
                    int ldc, long long stride_c, int batches, cublasComputeType_t compute,
                    cublasGemmAlgo_t) {
  const bool doubles = a_type == CUDA_R_64F || a_type == CUDA_C_64F;
  if (compute != (doubles ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F) || a_type != b_type ||
      (c_type != a_type && (c_type != CUDA_R_32F || SizeOf(a_type) != 2))) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  const Operand a = {a_data, a_type, op_a, m, k, lda, stride_a};
  const Operand b = {b_data, b_type, op_b, k, n, ldb, stride_b};
  const Operand c = {c_data, c_type, CUBLAS_OP_N, m, n, ldc, stride_c};
  const bool outputs_overlap = batches > 1 && stride_c < int64_t{ldc} * (n - 1) + m;
  if (batches < 0 || !a.IsValid(batches) || !b.IsValid(batches) || !c.IsValid(batches) ||
      outputs_overlap || !simt::IsHostMemory(alpha) || !simt::IsHostMemory(beta)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const cudaDataType scalar = SizeOf(c_type) == 2 ? CUDA_R_32F : c_type;
  simt::Enqueue(handle->stream, [=, scale = Get(alpha, scalar, 0), keep = Get(beta, scalar, 0)] {
    // A real infinity must not meet an imaginary zero.
    const auto times = [&](Number x, Number y) {
      if (!IsComplex(c_type)) return Number(x.real() * y.real());
      return Number(x.real() * y.real() - x.imag() * y.imag(),
                    x.real() * y.imag() + x.imag() * y.real());
    };
    for (int batch = 0; batch < batches; ++batch) {
      for (int i = 0; i < m * n; ++i) {
        Number sum = 0;
        for (int j = 0; j < k; ++j) sum += times(a.At(batch, i % m, j), b.At(batch, j, i / m));
        if (scale != 1.0) sum = times(scale, sum);
        if (keep != 0.0) sum += times(keep, c.At(batch, i % m, i / m));
        Put(c_data, c_type, c.Index(batch, i % m, i / m), sum);
      }
    }
    return std::string();
  });
  return CUBLAS_STATUS_SUCCESS;
}

template <typename T>
cublasStatus_t Trsm(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t fill,
                    cublasOperation_t operation, cublasDiagType_t diagonal, int m, int n,
                    const T* alpha, const T* a, int lda, T* b, int ldb) {
  const int order = side == CUBLAS_SIDE_LEFT ? m : n;
  if (!simt::IsDeviceMatrix(a, order, order, lda) || !simt::IsDeviceMatrix(b, m, n, ldb) ||
      !simt::IsHostMemory(alpha)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  simt::Enqueue(handle->stream, [=, scale = *alpha] {
    return simt::Lapack(sizeof(T) == 8 ? "dtrsm_" : "ztrsm_", &"LR"[side], &"LU"[fill],
                        &"NT"[operation], &"NU"[diagonal], &m, &n, &scale, a, &lda, b, &ldb);
  });
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

StatusOr<CublasFunctions> LoadCublas() {
  return CublasFunctions{
      .create =
          [](cublasHandle_t* handle) { return *handle = new cublasContext, CUBLAS_STATUS_SUCCESS; },
      .destroy = [](cublasHandle_t handle) { return delete handle, CUBLAS_STATUS_SUCCESS; },
      .set_stream =
          [](cublasHandle_t handle, cudaStream_t stream) {
            return handle->stream = stream, CUBLAS_STATUS_SUCCESS;
          },
      .set_math_mode = [](cublasHandle_t, cublasMath_t) { return CUBLAS_STATUS_SUCCESS; },
      .gemm = Gemm,
      .real_trsm = Trsm<double>,
      .complex_trsm = Trsm<cuDoubleComplex>};
}

}  // namespace ropewalk::kernels::cuda::tensors
