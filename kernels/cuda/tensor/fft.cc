#include <algorithm>

#include "kernels/cuda/tensor/routines.h"

namespace ropewalk::kernels::cuda::tensors {
namespace {

Status Checked(cufftResult result, const char* doing) {
  return LibraryStatus("cuFFT", result, doing);
}

}  // namespace

void Libraries::DropPlan() {
  planned_ = {};
  if (!plan_) return;
  // Work that uses the plan may still be queued. An error here shows at the next wait too.
  cudaStreamSynchronize(stream_);
  cufft_.destroy(*plan_);
  plan_.reset();
}

Status Libraries::Plan(const tensor::Runs& shape) {
  if (cufft_.create == nullptr) {
    RW_ASSIGN_OR_RETURN(cufft_, LoadCufft());
  }
  DropPlan();
  cufftHandle plan = 0;
  RW_RETURN_IF_ERROR(Checked(cufft_.create(&plan), "start"));
  plan_ = plan;
  // The work area must count against the quota.
  RW_RETURN_IF_ERROR(Checked(cufft_.set_auto_allocation(plan, 0), "leave allocating to us"));
  long long length = shape.length;
  RW_RETURN_IF_ERROR(
      Checked(cufft_.make_plan(plan, 1, &length, nullptr, 1, length, nullptr, 1, length,
                               shape.doubles ? CUFFT_Z2Z : CUFFT_C2C, shape.batch, &work_bytes_),
              "plan"));
  RW_RETURN_IF_ERROR(Checked(cufft_.set_stream(plan, stream_), "take a stream"));
  planned_ = shape;
  return OkStatus();
}

Status Libraries::Compute(const tensor::Fft& fft, const StopCondition& /*stop*/) {
  const tensor::Runs& runs = fft.runs;
  const tensor::Runs shape = {.batch = runs.batch, .length = runs.length, .doubles = runs.doubles};
  if (shape != planned_) RW_RETURN_IF_ERROR(Plan(shape));
  const cufftHandle plan = plan_.value_or(0);
  RW_ASSIGN_OR_RETURN(const Buffer work,
                      device_.Allocate(std::max<int64_t>(static_cast<int64_t>(work_bytes_), 1)));
  RW_RETURN_IF_ERROR(Checked(cufft_.set_work_area(plan, work.get()), "take a work area"));
  // A complex transform that is not in place leaves its input alone.
  void* from = const_cast<void*>(runs.from);
  const int direction = fft.inverse ? CUFFT_INVERSE : CUFFT_FORWARD;
  return Checked(runs.doubles
                     ? cufft_.run_doubles(plan, static_cast<cufftDoubleComplex*>(from),
                                          static_cast<cufftDoubleComplex*>(runs.to), direction)
                     : cufft_.run_singles(plan, static_cast<cufftComplex*>(from),
                                          static_cast<cufftComplex*>(runs.to), direction),
                 "transform");
}

}  // namespace ropewalk::kernels::cuda::tensors
