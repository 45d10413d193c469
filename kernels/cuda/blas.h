// The general dense product, by cuBLAS.
#pragma once

#include <cublas_v2.h>

#include "base/status.h"
#include "kernels/cuda_plugin.h"

namespace ropewalk::cuda {

struct CublasFunctions {
  cublasStatus_t (*create)(cublasHandle_t*);
  cublasStatus_t (*destroy)(cublasHandle_t);
  cublasStatus_t (*set_stream)(cublasHandle_t, cudaStream_t);
  cublasStatus_t (*set_math_mode)(cublasHandle_t, cublasMath_t);
  cublasStatus_t (*gemm)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int m, int n, int k,
                         const void* alpha, const void* a, cudaDataType, int lda,
                         long long stride_a, const void* b, cudaDataType, int ldb,
                         long long stride_b, const void* beta, void* c, cudaDataType, int ldc,
                         long long stride_c, int batch, cublasComputeType_t, cublasGemmAlgo_t);
};

// The library is hundreds of megabytes and generation does not need it, so it is not linked.
StatusOr<CublasFunctions> LoadCublas();

class Blas {
 public:
  Blas() = default;
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;
  ~Blas();

  // Starts the product on the stream, which must be the same in every call.
  Status Multiply(const DenseProduct& product, cudaStream_t stream);

 private:
  Status Open(cudaStream_t stream);

  CublasFunctions cublas_ = {};
  cublasHandle_t handle_ = nullptr;
};

}  // namespace ropewalk::cuda
