// Fourier transforms by cuFFT.
#pragma once

#include <cuda_runtime.h>
#include <cufft.h>

#include <optional>

#include "kernels/tensor/heavy/kernels.h"

namespace ropewalk::cuda {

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

// One thread uses it at a time. Planning is slow, so the last plan is kept.
class Fourier {
 public:
  explicit Fourier(cudaStream_t stream) : stream_(stream) {}
  Fourier(const Fourier&) = delete;
  Fourier& operator=(const Fourier&) = delete;
  ~Fourier() { DropPlan(); }

  Status Transform(const heavy::Runs& runs, bool inverse, heavy::Call& call);

 private:
  Status Plan(const heavy::Runs& shape);
  void DropPlan();

  cudaStream_t stream_;
  CufftFunctions cufft_ = {};
  std::optional<cufftHandle> plan_;
  heavy::Runs planned_;  // without pointers
  size_t work_bytes_ = 0;
};

}  // namespace ropewalk::cuda
