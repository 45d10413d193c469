// Factorizations by cuSOLVER; heavy::Kernels says what each computes.
#pragma once

#include <cusolverDn.h>

#include "kernels/tensor/heavy/kernels.h"

namespace ropewalk::cuda {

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

// One thread uses it at a time.
class Solver {
 public:
  explicit Solver(cudaStream_t stream) : stream_(stream) {}
  Solver(const Solver&) = delete;
  Solver& operator=(const Solver&) = delete;
  ~Solver();

  Status Cholesky(const heavy::Matrices& a, int32_t* failed, heavy::Call& call);
  Status Lu(const heavy::Matrices& a, int32_t* swaps, heavy::Call& call);
  Status Qr(const heavy::Matrices& a, const heavy::Matrices& q, heavy::Call& call);
  Status Eigh(const heavy::Matrices& a, double* values, int32_t* failed, heavy::Call& call);

 private:
  Status Open();
  template <typename Body>
  Status WithRoutines(const heavy::Matrices& a, const Body& body);

  cudaStream_t stream_;
  CusolverFunctions cusolver_ = {};
  cusolverDnHandle_t handle_ = nullptr;
};

}  // namespace ropewalk::cuda
