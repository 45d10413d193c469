// Stands in for cuBLAS. It holds cublasGemmStridedBatchedEx to the conditions in the cuBLAS manual,
// and then computes the column-major product plainly.
#include <algorithm>

#include "kernels/cuda/blas.h"
#include "kernels/half.h"
#include "tests/simt/memory.h"
#include "tests/simt/simulator.h"

struct cublasContext {
  cudaStream_t stream = nullptr;
};

namespace ropewalk::cuda {
namespace {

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
    const size_t size = type == CUDA_R_32F ? 4 : 2;
    return reinterpret_cast<uintptr_t>(data) % size == 0 &&
           simt::IsDeviceMemory(data, size * (Index(batches - 1, rows - 1, columns - 1) + 1));
  }

  float Get(int64_t index) const {
    if (type == CUDA_R_32F) return static_cast<const float*>(data)[index];
    const uint16_t bits = static_cast<const uint16_t*>(data)[index];
    return type == CUDA_R_16F ? HalfToFloat(bits) : BFloatToFloat(bits);
  }
};

void Put(void* data, cudaDataType type, int64_t index, float value) {
  if (type == CUDA_R_32F) {
    static_cast<float*>(data)[index] = value;
  } else {
    static_cast<uint16_t*>(data)[index] =
        type == CUDA_R_16F ? FloatToHalf(value) : FloatToBFloat(value);
  }
}

cublasStatus_t Gemm(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m,
                    int n, int k, const void* alpha, const void* a_data, cudaDataType a_type,
                    int lda, long long stride_a, const void* b_data, cudaDataType b_type, int ldb,
                    long long stride_b, const void* beta, void* c_data, cudaDataType c_type,
                    int ldc, long long stride_c, int batches, cublasComputeType_t compute,
                    cublasGemmAlgo_t) {
  if (compute != CUBLAS_COMPUTE_32F || a_type != b_type ||
      (c_type != a_type && c_type != CUDA_R_32F)) {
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
  simt::Enqueue(handle->stream, [=, scale = *static_cast<const float*>(alpha),
                                 keep = *static_cast<const float*>(beta)] {
    for (int batch = 0; batch < batches; ++batch) {
      for (int i = 0; i < m * n; ++i) {
        float sum = 0;
        for (int j = 0; j < k; ++j)
          sum += a.Get(a.Index(batch, i % m, j)) * b.Get(b.Index(batch, j, i / m));
        const int64_t index = c.Index(batch, i % m, i / m);
        Put(c_data, c_type, index, scale * sum + (keep == 0 ? 0 : keep * c.Get(index)));
      }
    }
    return std::string();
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
      .gemm = Gemm};
}

}  // namespace ropewalk::cuda
