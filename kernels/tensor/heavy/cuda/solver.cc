#include "kernels/tensor/heavy/cuda/solver.h"

#include <algorithm>
#include <limits>

#include "kernels/cuda/errors.h"
#include "kernels/tensor/heavy/cuda/launches.h"

namespace ropewalk::cuda {
namespace {

using heavy::Call;
using heavy::Matrices;

constexpr cublasFillMode_t kLower = CUBLAS_FILL_MODE_LOWER;

Status Checked(cusolverStatus_t status, const char* doing) {
  if (status == CUSOLVER_STATUS_SUCCESS) return OkStatus();
  return Internal("cuSOLVER failed to {}, with status {}", doing, static_cast<int>(status));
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
Status ForEachMatrix(const Matrices& a, int size, Call& call, const Body& body) {
  RW_ASSIGN_OR_RETURN(const Buffer work, call.Allocate((size + int64_t{1}) * sizeof(T)));
  T* elements = reinterpret_cast<T*>(work.get());
  for (int64_t i = 0; i < a.batch; ++i) {
    RW_RETURN_IF_ERROR(call.Check());
    RW_RETURN_IF_ERROR(body(i, elements, reinterpret_cast<int*>(elements + size)));
  }
  return OkStatus();
}

}  // namespace

Solver::~Solver() {
  if (handle_ != nullptr) cusolver_.destroy(handle_);
}

Status Solver::Open() {
  if (handle_ == nullptr) {
    RW_ASSIGN_OR_RETURN(cusolver_, LoadCusolver());
    RW_RETURN_IF_ERROR(Checked(cusolver_.create(&handle_), "start"));
  }
  return Checked(cusolver_.set_stream(handle_, stream_), "take a stream");
}

template <typename Body>
Status Solver::WithRoutines(const Matrices& a, const Body& body) {
  RW_RETURN_IF_ERROR(CheckSize(a));
  RW_RETURN_IF_ERROR(Open());
  const auto rows = static_cast<int>(a.rows);
  return a.complex ? body(cusolver_.complex, rows) : body(cusolver_.real, rows);
}

Status Solver::Cholesky(const Matrices& a, int32_t* failed, Call& call) {
  return WithRoutines(a, [&]<typename T>(const CusolverRoutines<T>& f, int n) {
    int size = 0;
    RW_RETURN_IF_ERROR(Checked(f.potrf_size(handle_, kLower, n, At<T>(a, 0), n, &size), "plan"));
    return ForEachMatrix<T>(a, size, call, [&](int64_t i, T* work, int*) {
      return Checked(f.potrf(handle_, kLower, n, At<T>(a, i), n, work, size, failed + i), "factor");
    });
  });
}

Status Solver::Lu(const Matrices& a, int32_t* swaps, Call& call) {
  return WithRoutines(a, [&]<typename T>(const CusolverRoutines<T>& f, int n) {
    int size = 0;
    RW_RETURN_IF_ERROR(Checked(f.getrf_size(handle_, n, n, At<T>(a, 0), n, &size), "plan"));
    return ForEachMatrix<T>(a, size, call, [&](int64_t i, T* work, int* info) {
      return Checked(f.getrf(handle_, n, n, At<T>(a, i), n, work, swaps + i * n, info), "factor");
    });
  });
}

Status Solver::Qr(const Matrices& a, const Matrices& q, Call& call) {
  RW_RETURN_IF_ERROR(CheckSize(q));
  return WithRoutines(a, [&]<typename T>(const CusolverRoutines<T>& f, int m) -> Status {
    const auto n = static_cast<int>(a.columns);
    const auto wanted = static_cast<int>(q.columns);
    const int k = std::min(m, n);
    RW_ASSIGN_OR_RETURN(const Buffer tau_memory, call.Allocate(k * int64_t{sizeof(T)}));
    T* taus = reinterpret_cast<T*>(tau_memory.get());
    int sizes[2] = {};
    RW_RETURN_IF_ERROR(Checked(f.geqrf_size(handle_, m, n, At<T>(a, 0), m, &sizes[0]), "plan"));
    RW_RETURN_IF_ERROR(
        Checked(f.orgqr_size(handle_, m, wanted, k, At<T>(q, 0), m, taus, &sizes[1]), "plan"));
    RW_RETURN_IF_ERROR(
        ToStatus(cudaMemsetAsync(q.data, 0, q.batch * m * wanted * sizeof(T), stream_), "clear"));
    return ForEachMatrix<T>(
        a, std::max(sizes[0], sizes[1]), call, [&](int64_t i, T* work, int* info) {
          RW_RETURN_IF_ERROR(Checked(
              f.geqrf(handle_, m, n, At<T>(a, i), m, taus, work, sizes[0], info), "factor"));
          // The reflections, as one long column.
          const int count = m * k;
          const heavy::TakeFactor copy = {
              {a.At(i), 1, count, 1, a.complex}, q.At(i), count, 1, heavy::TakeFactor::kWhole};
          RW_RETURN_IF_ERROR(ToStatus(ForEachItem(copy, count).Start(stream_), "start a kernel"));
          return Checked(f.orgqr(handle_, m, wanted, k, At<T>(q, i), m, taus, work, sizes[1], info),
                         "form Q");
        });
  });
}

Status Solver::Eigh(const Matrices& a, double* values, int32_t* failed, Call& call) {
  constexpr cusolverEigMode_t kVectors = CUSOLVER_EIG_MODE_VECTOR;
  return WithRoutines(a, [&]<typename T>(const CusolverRoutines<T>& f, int n) {
    int size = 0;
    RW_RETURN_IF_ERROR(
        Checked(f.syevd_size(handle_, kVectors, kLower, n, At<T>(a, 0), n, values, &size), "plan"));
    return ForEachMatrix<T>(a, size, call, [&](int64_t i, T* work, int*) {
      return Checked(f.syevd(handle_, kVectors, kLower, n, At<T>(a, i), n, values + i * n, work,
                             size, failed + i),
                     "find eigenvalues");
    });
  });
}

}  // namespace ropewalk::cuda
