// The functions that we call in NVIDIA's libraries. They are hundreds of megabytes each and
// generation needs none of them, so they are loaded on first use. tests/simt has stand-ins.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <cufft.h>
#include <cusolverDn.h>

#include "base/status.h"

// It is no part of the CUDA Toolkit, so a build may lack it.
#if __has_include(<nccl.h>)
#include <nccl.h>
#define ROPEWALK_HAS_NCCL
#endif

namespace ropewalk::kernels::cuda::tensors {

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

// The D or the Z routines.
template <typename T>
struct CusolverRoutines {
  using Handle = cusolverDnHandle_t;
  using Result = cusolverStatus_t;
  Result (*potrf_size)(Handle, cublasFillMode_t, int n, T* a, int lda, int* size);
  Result (*potrf)(Handle, cublasFillMode_t, int n, T* a, int lda, T* work, int size, int* info);
  Result (*getrf_size)(Handle, int m, int n, T* a, int lda, int* size);
  Result (*getrf)(Handle, int m, int n, T* a, int lda, T* work, int* swaps, int* info);
  Result (*geqrf_size)(Handle, int m, int n, T* a, int lda, int* size);
  Result (*geqrf)(Handle, int m, int n, T* a, int lda, T* taus, T* work, int size, int* info);
  Result (*orgqr_size)(Handle, int m, int n, int k, const T* a, int lda, const T* taus, int* size);
  Result (*orgqr)(Handle, int m, int n, int k, T* a, int lda, const T* taus, T* work, int size,
                  int* info);
  Result (*syevd_size)(Handle, cusolverEigMode_t, cublasFillMode_t, int n, const T* a, int lda,
                       const double* values, int* size);
  Result (*syevd)(Handle, cusolverEigMode_t, cublasFillMode_t, int n, T* a, int lda, double* values,
                  T* work, int size, int* info);
};

struct CusolverFunctions {
  cusolverStatus_t (*create)(cusolverDnHandle_t*);
  cusolverStatus_t (*destroy)(cusolverDnHandle_t);
  cusolverStatus_t (*set_stream)(cusolverDnHandle_t, cudaStream_t);
  CusolverRoutines<double> real;
  CusolverRoutines<cuDoubleComplex> complex;
};

StatusOr<CusolverFunctions> LoadCusolver();

struct CufftFunctions {
  cufftResult (*create)(cufftHandle*);
  cufftResult (*destroy)(cufftHandle);
  cufftResult (*set_auto_allocation)(cufftHandle, int);
  cufftResult (*make_plan)(cufftHandle, int rank, long long* n, long long* inembed,
                           long long istride, long long idist, long long* onembed,
                           long long ostride, long long odist, cufftType, long long batch,
                           size_t* work_bytes);
  cufftResult (*set_work_area)(cufftHandle, void*);
  cufftResult (*set_stream)(cufftHandle, cudaStream_t);
  cufftResult (*run_singles)(cufftHandle, cufftComplex*, cufftComplex*, int direction);
  cufftResult (*run_doubles)(cufftHandle, cufftDoubleComplex*, cufftDoubleComplex*, int direction);
};

StatusOr<CufftFunctions> LoadCufft();

#if defined(ROPEWALK_HAS_NCCL)

struct NcclFunctions {
  ncclResult_t (*init_all)(ncclComm_t* communicators, int count, const int* devices);
  ncclResult_t (*group_start)();
  ncclResult_t (*group_end)();
  ncclResult_t (*all_reduce)(const void* from, void* to, size_t count, ncclDataType_t, ncclRedOp_t,
                             ncclComm_t, cudaStream_t);
  ncclResult_t (*all_gather)(const void* from, void* to, size_t count, ncclDataType_t, ncclComm_t,
                             cudaStream_t);
};

StatusOr<NcclFunctions> LoadNccl();

#endif

// All of them give 0 for success.
template <typename Result>
Status LibraryStatus(const char* library, Result result, const char* doing) {
  if (result == Result{}) return OkStatus();
  return Internal("{} failed to {}, with status {}", library, doing, static_cast<int>(result));
}

}  // namespace ropewalk::kernels::cuda::tensors
