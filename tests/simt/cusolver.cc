// Stands in for cuSOLVER. It holds each call to the conditions in the cuSOLVER manual, fills the
// workspace with poison, and has LAPACK do the arithmetic. On values that are not finite it is as
// unhelpful as cuSOLVER is reported to be.
#include <cmath>
#include <cstring>
#include <vector>

#include "kernels/cuda/tensor/libraries.h"
#include "tests/simt/lapack.h"
#include "tests/simt/simulator.h"

struct cusolverDnContext {
  cudaStream_t stream = nullptr;
};

namespace ropewalk::kernels::cuda::tensors {
namespace {

using Handle = cusolverDnHandle_t;
using simt::IsDeviceMatrix;
using simt::Lapack;

// Differs by routine and size, so that a workspace that was sized for another call is caught.
int WorkSize(int routine, int m, int n) { return 3 * m + 5 * n + routine; }

cusolverStatus_t Plan(int routine, int m, int n, int lda, int* size) {
  if (m < 0 || n < 0 || lda < std::max(1, m) || !simt::IsHostMemory(size)) {
    return CUSOLVER_STATUS_INVALID_VALUE;
  }
  *size = WorkSize(routine, m, n);
  return CUSOLVER_STATUS_SUCCESS;
}

template <typename T>
struct Routines {
  static constexpr bool kReal = sizeof(T) == sizeof(double);

  // A null stream would not be ordered with the tensors' non-blocking one.
  static cusolverStatus_t Queue(Handle handle, bool valid, T* work, int size, int needed, int* info,
                                const std::function<std::string()>& compute) {
    if (!valid || handle->stream == nullptr || size < needed || !IsDeviceMatrix(work, size) ||
        !IsDeviceMatrix(info, 1)) {
      return CUSOLVER_STATUS_INVALID_VALUE;
    }
    simt::Enqueue(handle->stream, [=] {
      std::memset(work, 0xFF, size * sizeof(T));
      return compute();
    });
    return CUSOLVER_STATUS_SUCCESS;
  }

  static bool LowerIsFinite(const T* a, int n, int lda) {
    for (int column = 0; column < n; ++column) {
      const auto* first = reinterpret_cast<const double*>(a + column * lda + column);
      const auto* end = reinterpret_cast<const double*>(a + column * lda + n);
      if (!std::all_of(first, end, [](double value) { return std::isfinite(value); })) return false;
    }
    return true;
  }

  static cusolverStatus_t Potrf(Handle handle, cublasFillMode_t fill, int n, T* a, int lda, T* work,
                                int size, int* info) {
    return Queue(handle, IsDeviceMatrix(a, n, n, lda), work, size, WorkSize(1, n, n), info, [=] {
      const bool finite = LowerIsFinite(a, n, lda);
      std::string error = Lapack(kReal ? "dpotrf_" : "zpotrf_", &"LU"[fill], &n, a, &lda, info);
      if (!finite) *info = 0;
      return error;
    });
  }

  static cusolverStatus_t Getrf(Handle handle, int m, int n, T* a, int lda, T* work, int* swaps,
                                int* info) {
    const bool valid = IsDeviceMatrix(a, m, n, lda) && IsDeviceMatrix(swaps, std::min(m, n));
    return Queue(handle, valid, work, WorkSize(2, m, n), 0, info, [=] {
      // cuSOLVER on an H100 reads a NaN as 0.
      for (int column = 0; column < n; ++column) {
        auto* first = reinterpret_cast<double*>(a + column * lda);
        std::replace_if(first, first + m * (kReal ? 1 : 2), [](double x) { return x != x; }, 0.0);
      }
      return Lapack(kReal ? "dgetrf_" : "zgetrf_", &m, &n, a, &lda, swaps, info);
    });
  }

  static cusolverStatus_t Geqrf(Handle handle, int m, int n, T* a, int lda, T* taus, T* work,
                                int size, int* info) {
    const bool valid = IsDeviceMatrix(a, m, n, lda) && IsDeviceMatrix(taus, std::min(m, n));
    return Queue(handle, valid, work, size, WorkSize(3, m, n), info, [=] {
      return Lapack(kReal ? "dgeqrf_" : "zgeqrf_", &m, &n, a, &lda, taus, work, &size, info);
    });
  }

  static cusolverStatus_t Orgqr(Handle handle, int m, int n, int k, T* a, int lda, const T* taus,
                                T* work, int size, int* info) {
    const bool valid = m >= n && n >= k && IsDeviceMatrix(a, m, n, lda) && IsDeviceMatrix(taus, k);
    return Queue(handle, valid, work, size, WorkSize(4, m, n), info, [=] {
      return Lapack(kReal ? "dorgqr_" : "zungqr_", &m, &n, &k, a, &lda, taus, work, &size, info);
    });
  }

  static cusolverStatus_t Syevd(Handle handle, cusolverEigMode_t mode, cublasFillMode_t fill, int n,
                                T* a, int lda, double* values, T* work, int size, int* info) {
    const bool valid = IsDeviceMatrix(a, n, n, lda) && IsDeviceMatrix(values, n);
    return Queue(handle, valid, work, size, WorkSize(5, n, n), info, [=] {
      if (!LowerIsFinite(a, n, lda)) return std::string("syevd was given NaN or infinity");
      const char* job = &"NV"[mode];
      if (kReal) return Lapack("dsyev_", job, &"LU"[fill], &n, a, &lda, values, work, &size, info);
      std::vector<double> real_work(3 * n);
      return Lapack("zheev_", job, &"LU"[fill], &n, a, &lda, values, work, &size, real_work.data(),
                    info);
    });
  }

  static CusolverRoutines<T> All() {
    return {[](Handle, cublasFillMode_t, int n, T*, int lda, int* size) {
              return Plan(1, n, n, lda, size);
            },
            Potrf,
            [](Handle, int m, int n, T*, int lda, int* size) { return Plan(2, m, n, lda, size); },
            Getrf,
            [](Handle, int m, int n, T*, int lda, int* size) { return Plan(3, m, n, lda, size); },
            Geqrf,
            [](Handle, int m, int n, int, const T*, int lda, const T*, int* size) {
              return Plan(4, m, n, lda, size);
            },
            Orgqr,
            [](Handle, cusolverEigMode_t, cublasFillMode_t, int n, const T*, int lda, const double*,
               int* size) { return Plan(5, n, n, lda, size); },
            Syevd};
  }
};

}  // namespace

StatusOr<CusolverFunctions> LoadCusolver() {
  return CusolverFunctions{
      .create =
          [](Handle* handle) { return *handle = new cusolverDnContext, CUSOLVER_STATUS_SUCCESS; },
      .destroy = [](Handle handle) { return delete handle, CUSOLVER_STATUS_SUCCESS; },
      .set_stream =
          [](Handle handle, cudaStream_t stream) {
            return handle->stream = stream, CUSOLVER_STATUS_SUCCESS;
          },
      .real = Routines<double>::All(),
      .complex = Routines<cuDoubleComplex>::All()};
}

}  // namespace ropewalk::kernels::cuda::tensors
