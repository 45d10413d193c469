// Dense products and triangular solves, by cuBLAS.
#pragma once

#include <cublas_v2.h>

#include "base/status.h"
#include "kernels/tensor/heavy/kernels.h"

namespace ropewalk::cuda {

template <typename T>
using CublasTrsm = cublasStatus_t (*)(cublasHandle_t, cublasSideMode_t, cublasFillMode_t,
                                      cublasOperation_t, cublasDiagType_t, int m, int n,
                                      const T* alpha, const T* a, int lda, T* b, int ldb);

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
  CublasTrsm<double> real_trsm;
  CublasTrsm<cuDoubleComplex> complex_trsm;
};

StatusOr<CublasFunctions> LoadCublas();

class Blas {
 public:
  Blas() = default;
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;
  ~Blas();

  // These start their work on the stream, which must be the same in every call.
  // Products are of the float and complex types.
  Status Multiply(const heavy::Product& product, cudaStream_t stream);
  Status Solve(const heavy::Matrices& a, bool lower, const heavy::Matrices& b, cudaStream_t stream,
               heavy::Call& call);

 private:
  Status Open(cudaStream_t stream);

  CublasFunctions cublas_ = {};
  cublasHandle_t handle_ = nullptr;
};

}  // namespace ropewalk::cuda
