#include <algorithm>
#include <limits>

#include "kernels/cuda/common/errors.h"
#include "kernels/cuda/tensor/launches.h"
#include "kernels/cuda/tensor/routines.h"
#include "kernels/ops/tensor/range_kernels.h"

namespace ropewalk::kernels::cuda::tensors {
namespace {

using tensor::Matrices;

constexpr cublasFillMode_t kLower = CUBLAS_FILL_MODE_LOWER;

Status Checked(cusolverStatus_t status, const char* doing) {
  return LibraryStatus("cuSOLVER", status, doing);
}

Status CheckSize(const Matrices& a) {
  if (a.rows * a.columns <= std::numeric_limits<int>::max()) return OkStatus();
  return InvalidArgument("a {} by {} matrix has more elements than cuSOLVER's 2^31 - 1", a.rows,
                         a.columns);
}

template <typename T>
T* At(const Matrices& a, int64_t matrix) {
  return reinterpret_cast<T*>(a.At(matrix));
}

// Calls body(matrix, work, info) for each matrix. `work` has room for `size` elements, and `info`
// is a word for a result that nobody reads.
template <typename T, typename Body>
Status ForEachMatrix(const Matrices& a, int size, Device& device, const StopCondition& stop,
                     const Body& body) {
  RW_ASSIGN_OR_RETURN(const Buffer work, device.Allocate((size + int64_t{1}) * sizeof(T)));
  T* elements = reinterpret_cast<T*>(work.get());
  for (int64_t i = 0; i < a.batch; ++i) {
    RW_RETURN_IF_ERROR(stop.Check());
    RW_RETURN_IF_ERROR(body(i, elements, reinterpret_cast<int*>(elements + size)));
  }
  return OkStatus();
}

}  // namespace

template <typename Body>
Status Libraries::WithSolver(const Matrices& a, const Body& body) {
  RW_RETURN_IF_ERROR(CheckSize(a));
  if (solver_ == nullptr) {
    RW_ASSIGN_OR_RETURN(cusolver_, LoadCusolver());
    RW_RETURN_IF_ERROR(Checked(cusolver_.create(&solver_), "start"));
  }
  RW_RETURN_IF_ERROR(Checked(cusolver_.set_stream(solver_, stream_), "take a stream"));
  const auto rows = static_cast<int>(a.rows);
  return a.complex ? body(cusolver_.complex, rows) : body(cusolver_.real, rows);
}

Status Libraries::Compute(const tensor::Cholesky& task, const StopCondition& stop) {
  const Matrices& a = task.a;
  return WithSolver(a, [&]<typename T>(const CusolverRoutines<T>& f, int n) {
    int size = 0;
    RW_RETURN_IF_ERROR(Checked(f.potrf_size(solver_, kLower, n, At<T>(a, 0), n, &size), "plan"));
    return ForEachMatrix<T>(a, size, device_, stop, [&](int64_t i, T* work, int*) {
      return Checked(f.potrf(solver_, kLower, n, At<T>(a, i), n, work, size, task.failed + i),
                     "factor");
    });
  });
}

Status Libraries::Compute(const tensor::Lu& task, const StopCondition& stop) {
  const Matrices& a = task.a;
  return WithSolver(a, [&]<typename T>(const CusolverRoutines<T>& f, int n) {
    int size = 0;
    RW_RETURN_IF_ERROR(Checked(f.getrf_size(solver_, n, n, At<T>(a, 0), n, &size), "plan"));
    return ForEachMatrix<T>(a, size, device_, stop, [&](int64_t i, T* work, int* info) {
      return Checked(f.getrf(solver_, n, n, At<T>(a, i), n, work, task.swaps + i * n, info),
                     "factor");
    });
  });
}

Status Libraries::Compute(const tensor::Qr& task, const StopCondition& stop) {
  const Matrices& a = task.a;
  const Matrices& q = task.q;
  RW_RETURN_IF_ERROR(CheckSize(q));
  return WithSolver(a, [&]<typename T>(const CusolverRoutines<T>& f, int m) -> Status {
    const auto n = static_cast<int>(a.columns);
    const auto wanted = static_cast<int>(q.columns);
    const int k = std::min(m, n);
    RW_ASSIGN_OR_RETURN(const Buffer tau_memory, device_.Allocate(k * int64_t{sizeof(T)}));
    T* taus = reinterpret_cast<T*>(tau_memory.get());
    int sizes[2] = {};
    RW_RETURN_IF_ERROR(Checked(f.geqrf_size(solver_, m, n, At<T>(a, 0), m, &sizes[0]), "plan"));
    RW_RETURN_IF_ERROR(
        Checked(f.orgqr_size(solver_, m, wanted, k, At<T>(q, 0), m, taus, &sizes[1]), "plan"));
    RW_RETURN_IF_ERROR(
        ToStatus(cudaMemsetAsync(q.data, 0, q.batch * m * wanted * sizeof(T), stream_), "clear"));
    return ForEachMatrix<T>(
        a, std::max(sizes[0], sizes[1]), device_, stop, [&](int64_t i, T* work, int* info) {
          RW_RETURN_IF_ERROR(Checked(
              f.geqrf(solver_, m, n, At<T>(a, i), m, taus, work, sizes[0], info), "factor"));
          // The reflections, as one long column.
          const int count = m * k;
          const tensor::TakeFactor copy = {
              {a.At(i), 1, count, 1, a.complex}, q.At(i), count, 1, tensor::TakeFactor::kWhole};
          RW_RETURN_IF_ERROR(ToStatus(StartItems(&copy, count, stream_), "start a kernel"));
          return Checked(f.orgqr(solver_, m, wanted, k, At<T>(q, i), m, taus, work, sizes[1], info),
                         "form Q");
        });
  });
}

Status Libraries::Compute(const tensor::Eigh& task, const StopCondition& stop) {
  const Matrices& a = task.a;
  constexpr cusolverEigMode_t kVectors = CUSOLVER_EIG_MODE_VECTOR;
  return WithSolver(a, [&]<typename T>(const CusolverRoutines<T>& f, int n) {
    int size = 0;
    RW_RETURN_IF_ERROR(Checked(
        f.syevd_size(solver_, kVectors, kLower, n, At<T>(a, 0), n, task.values, &size), "plan"));
    return ForEachMatrix<T>(a, size, device_, stop, [&](int64_t i, T* work, int*) {
      return Checked(f.syevd(solver_, kVectors, kLower, n, At<T>(a, i), n, task.values + i * n,
                             work, size, task.failed + i),
                     "find eigenvalues");
    });
  });
}

}  // namespace ropewalk::kernels::cuda::tensors
