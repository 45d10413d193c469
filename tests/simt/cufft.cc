// Stands in for cuFFT. It holds each call to the conditions and the order in the cuFFT manual, and
// then computes the transform from its definition.
#include <complex>
#include <cstring>
#include <map>
#include <mutex>
#include <numbers>
#include <vector>

#include "kernels/cuda/tensor/libraries.h"
#include "tests/simt/lapack.h"
#include "tests/simt/simulator.h"

namespace ropewalk::kernels::cuda::tensors {
namespace {

struct Plan {
  bool allocates = true;
  int length = 0, batch = 0;  // 0 until it is made
  cufftType type = CUFFT_C2C;
  cudaStream_t stream = nullptr;
  std::byte* work = nullptr;

  int WorkBytes() const { return 8 * length * batch; }
};

std::mutex mutex;
std::map<cufftHandle, Plan> plans;
cufftHandle last_handle = 0;

template <typename Body>
cufftResult WithPlan(cufftHandle handle, const Body& body) {
  const std::lock_guard lock(mutex);
  const auto found = plans.find(handle);
  return found == plans.end() ? CUFFT_INVALID_PLAN : body(found->second);
}

cufftResult MakePlan(cufftHandle handle, int rank, long long* n, long long* inembed, long long,
                     long long, long long* onembed, long long, long long, cufftType type,
                     long long batch, size_t* work_bytes) {
  return WithPlan(handle, [&](Plan& plan) {
    // A handle is planned once. Only the plain layout, which ignores the strides, is simulated.
    if (plan.length != 0) return CUFFT_INVALID_PLAN;
    if (rank != 1 || inembed != nullptr || onembed != nullptr) return CUFFT_INVALID_VALUE;
    if (*n < 1 || batch < 1) return CUFFT_INVALID_SIZE;
    plan.length = static_cast<int>(*n);
    plan.batch = static_cast<int>(batch);
    plan.type = type;
    *work_bytes = plan.WorkBytes();
    return CUFFT_SUCCESS;
  });
}

template <typename T>
void Transform(const T* from, int length, int direction, T* to) {
  std::vector<std::complex<double>> roots(length);
  for (int i = 0; i < length; ++i) {
    roots[i] = std::polar(1.0, 2 * std::numbers::pi * direction * i / length);
  }
  for (int64_t k = 0; k < length; ++k) {
    std::complex<double> sum = 0;
    for (int j = 0; j < length; ++j) {
      sum += std::complex<double>(from[j].x, from[j].y) * roots[j * k % length];
    }
    to[k].x = static_cast<decltype(T::x)>(sum.real());
    to[k].y = static_cast<decltype(T::y)>(sum.imag());
  }
}

template <typename T, cufftType kType>
cufftResult Run(cufftHandle handle, T* from, T* to, int direction) {
  return WithPlan(handle, [&](const Plan& plan) {
    if (plan.length == 0 || plan.type != kType) return CUFFT_INVALID_PLAN;
    if (plan.allocates || !simt::IsDeviceMatrix(plan.work, plan.WorkBytes()))
      return CUFFT_NO_WORKSPACE;
    const int count = plan.length * plan.batch;
    if (plan.stream == nullptr || from == to || std::abs(direction) != 1 ||
        !simt::IsDeviceMatrix(from, count) || !simt::IsDeviceMatrix(to, count)) {
      return CUFFT_INVALID_VALUE;
    }
    simt::Enqueue(plan.stream, [=] {
      std::memset(plan.work, 0xFF, plan.WorkBytes());
      for (int i = 0; i < count; i += plan.length)
        Transform(from + i, plan.length, direction, to + i);
      return std::string();
    });
    return CUFFT_SUCCESS;
  });
}

}  // namespace

StatusOr<CufftFunctions> LoadCufft() {
  return CufftFunctions{
      .create =
          [](cufftHandle* handle) {
            const std::lock_guard lock(mutex);
            plans[*handle = ++last_handle] = {};
            return CUFFT_SUCCESS;
          },
      .destroy =
          [](cufftHandle handle) {
            return WithPlan(handle, [&](Plan&) { return plans.erase(handle), CUFFT_SUCCESS; });
          },
      .set_auto_allocation =
          [](cufftHandle handle, int allocates) {
            return WithPlan(handle, [&](Plan& plan) {
              plan.allocates = allocates != 0;
              return plan.length == 0 ? CUFFT_SUCCESS : CUFFT_INVALID_PLAN;
            });
          },
      .make_plan = MakePlan,
      .set_work_area =
          [](cufftHandle handle, void* work) {
            return WithPlan(handle, [&](Plan& plan) {
              return plan.work = static_cast<std::byte*>(work), CUFFT_SUCCESS;
            });
          },
      .set_stream =
          [](cufftHandle handle, cudaStream_t stream) {
            return WithPlan(handle,
                            [&](Plan& plan) { return plan.stream = stream, CUFFT_SUCCESS; });
          },
      .run_singles = Run<cufftComplex, CUFFT_C2C>,
      .run_doubles = Run<cufftDoubleComplex, CUFFT_Z2Z>};
}

}  // namespace ropewalk::kernels::cuda::tensors
