#include "bench/gpu/timer.h"

#include <algorithm>
#include <vector>

#include "kernels/cuda/common/errors.h"
#include "kernels/cuda/graphs.h"
#include "kernels/cuda/tensor/routines.h"
#include "runtime/check/rig.h"

namespace ropewalk {
namespace {

using kernels::cuda::ToStatus;

// Zeros would run faster than real data.
void FillWithHalves(kernels::Backend& backend, std::byte* memory, int64_t bytes) {
  check::Random random(1);
  const auto count = static_cast<int>(std::min<int64_t>(DivideUp<int64_t>(bytes, 2), 4 << 20));
  FillWith(check::RandomWeights(random, DType::kF16, 1, count), backend, memory, bytes);
}

}  // namespace

void FillWith(std::span<const std::byte> pattern, kernels::Backend& backend, std::byte* memory,
              int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += std::ssize(pattern)) {
    backend.Upload(pattern.first(std::min(std::ssize(pattern), bytes - at)), memory + at);
  }
}

StatusOr<std::unique_ptr<GpuTimer>> GpuTimer::Open(kernels::Backend& backend, int repeats,
                                                   int64_t spill_bytes) {
  std::unique_ptr<GpuTimer> timer(new GpuTimer(backend, repeats, spill_bytes));
  RW_ASSIGN_OR_RETURN(timer->spill_, backend.Allocate(2 * spill_bytes));
  FillWithHalves(backend, timer->spill_.get(), spill_bytes);
  RW_RETURN_IF_ERROR(ToStatus(cudaStreamCreateWithFlags(&timer->stream_, cudaStreamNonBlocking),
                              "create a stream"));
  for (cudaEvent_t* event : {&timer->begun_, &timer->ended_}) {
    RW_RETURN_IF_ERROR(
        ToStatus(cudaEventCreateWithFlags(event, cudaEventDefault), "create an event"));
  }
  return timer;
}

GpuTimer::~GpuTimer() {
  for (cudaEvent_t event : {begun_, ended_}) {
    if (event != nullptr) cudaEventDestroy(event);
  }
  if (stream_ != nullptr) cudaStreamDestroy(stream_);
}

Status GpuTimer::StartCopy() {
  return ToStatus(
      cudaMemcpyPeerAsync(spill_.get() + spill_bytes_, 0, spill_.get(), 0, spill_bytes_, stream_),
      "copy");
}

StatusOr<double> GpuTimer::Time(const std::function<Status()>& start) {
  std::vector<float> milliseconds(repeats_ + 1);
  for (float& time : milliseconds) {
    // It empties the caches, and keeps the card busy until the work has been queued.
    RW_RETURN_IF_ERROR(StartCopy());
    RW_RETURN_IF_ERROR(ToStatus(cudaEventRecord(begun_, stream_), "record an event"));
    RW_RETURN_IF_ERROR(start());
    RW_RETURN_IF_ERROR(ToStatus(cudaEventRecord(ended_, stream_), "record an event"));
    RW_RETURN_IF_ERROR(ToStatus(cudaEventSynchronize(ended_), "run timed work"));
    RW_RETURN_IF_ERROR(ToStatus(cudaEventElapsedTime(&time, begun_, ended_), "read a time"));
  }
  std::sort(milliseconds.begin() + 1, milliseconds.end());
  return milliseconds[1 + repeats_ / 2] / 1e3;
}

Status GpuTimer::Run(std::span<const kernels::cuda::KernelLaunch> launches) {
  for (const kernels::cuda::KernelLaunch& launch : launches) {
    RW_RETURN_IF_ERROR(ToStatus(launch.Start(stream_), "start a kernel"));
  }
  return ToStatus(cudaStreamSynchronize(stream_), "run kernels");
}

StatusOr<double> GpuTimer::Seconds(std::span<const kernels::cuda::KernelLaunch> launches) {
  const auto graph = kernels::cuda::Graph::Build(launches);
  if (graph == nullptr) return Internal("no graph of {} kernels could be built", launches.size());
  return Time([&] { return ToStatus(graph->Start(stream_), "replay a graph"); });
}

StatusOr<Timing> GpuTimer::Copy() {
  RW_ASSIGN_OR_RETURN(const double seconds, Time([this] { return StartCopy(); }));
  return Timing{seconds, 2.0 * static_cast<double>(spill_bytes_)};
}

StatusOr<Timing> GpuTimer::Cublas(int size) {
  constexpr int kProducts = 5;
  const int64_t values = int64_t{size} * size;
  RW_ASSIGN_OR_RETURN(const Buffer operands, backend_.Allocate(4 * values));
  RW_ASSIGN_OR_RETURN(const Buffer result, backend_.Allocate(4 * values));
  FillWithHalves(backend_, operands.get(), 4 * values);
  const tensor::MatrixProduct product = {
      .type = tensor::Type::kF16,
      .m = size,
      .n = size,
      .k = size,
      .a = tensor::ProductOperand::Dense(operands.get(), size, size),
      .b = tensor::ProductOperand::Dense(operands.get() + 2 * values, size, size, true),
      .c = result.get(),
      .c_batch_stride = values,
      .c_row_stride = size};
  kernels::cuda::tensors::Libraries libraries(backend_.device(), stream_);
  RW_ASSIGN_OR_RETURN(const double seconds, Time([&] {
                        Status status;
                        for (int i = 0; i < kProducts; ++i) {
                          status.Update(libraries.Compute(product, {}));
                        }
                        return status;
                      }));
  return Timing{seconds / kProducts, 0, 2.0 * static_cast<double>(values) * size};
}

}  // namespace ropewalk
