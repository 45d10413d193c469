// The tensor work that NVIDIA's libraries do.
#pragma once

#include <optional>
#include <span>

#include "kernels/cuda/tensor/libraries.h"
#include "kernels/device.h"

namespace ropewalk::kernels::cuda::tensors {

// One thread uses it at a time, with the device current. It starts work on `stream`, and takes
// work areas from the device's quota.
class Libraries {
 public:
  Libraries(Device& device, cudaStream_t stream) : device_(device), stream_(stream) {}
  Libraries(const Libraries&) = delete;
  Libraries& operator=(const Libraries&) = delete;
  ~Libraries() {
    DropPlan();
    if (solver_ != nullptr) cusolver_.destroy(solver_);
    if (blas_ != nullptr) cublas_.destroy(blas_);
  }

  // By cuBLAS. Products are of the float and complex types.
  Status Compute(const tensor::MatrixProduct& product, const StopCondition& stop);
  Status Compute(const tensor::TriangularSolve& task, const StopCondition& stop);
  // By cuSOLVER.
  Status Compute(const tensor::Cholesky& task, const StopCondition& stop);
  Status Compute(const tensor::Lu& task, const StopCondition& stop);
  Status Compute(const tensor::Qr& task, const StopCondition& stop);
  Status Compute(const tensor::Eigh& task, const StopCondition& stop);
  // By cuFFT. Planning is slow, so the last plan is kept.
  Status Compute(const tensor::Fft& fft, const StopCondition& stop);

 private:
  Status OpenBlas();
  template <typename Body>
  Status WithSolver(const tensor::Matrices& a, const Body& body);
  Status Plan(const tensor::Runs& shape);
  void DropPlan();

  Device& device_;
  cudaStream_t stream_;
  CublasFunctions cublas_ = {};
  cublasHandle_t blas_ = nullptr;
  CusolverFunctions cusolver_ = {};
  cusolverDnHandle_t solver_ = nullptr;
  CufftFunctions cufft_ = {};
  std::optional<cufftHandle> plan_;
  tensor::Runs planned_;  // without pointers
  size_t work_bytes_ = 0;
};

struct Rank {
  int device;
  cudaStream_t stream;
  const void* from;
  void* to;
};

// See Device::Collect. Thread-safe.
Status Collect(tensor::Collective kind, tensor::Type type, int64_t count,
               std::span<const Rank> ranks);

}  // namespace ropewalk::kernels::cuda::tensors
