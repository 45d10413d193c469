#include "kernels/tensor/heavy/gpu_heavy.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "kernels/cuda/blas.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/errors.h"
#include "kernels/cuda/ops.h"
#include "kernels/tensor/heavy/cuda/collectives.h"
#include "kernels/tensor/heavy/cuda/fourier.h"
#include "kernels/tensor/heavy/cuda/launches.h"
#include "kernels/tensor/heavy/cuda/solver.h"
#include "kernels/tensor/heavy/lent_backend.h"

namespace ropewalk::cuda {
namespace {

using heavy::Call;
using heavy::Matrices;

constexpr int64_t kBytesPerCopy = 8 << 20;

class StreamKernels final : public tensor::HeavyKernels {
 public:
  StreamKernels(int device, cudaStream_t stream)
      : device_(device),
        stream_(stream),
        solver_(stream),
        fourier_(stream),
        backend_([device]() -> StatusOr<std::unique_ptr<Backend>> {
          return MakeBackend({.device = device, .graphs = false});
        }) {}

  Status Multiply(const heavy::Product& product, Call& /*call*/) override {
    if (product.type >= heavy::ProductType::kS8) return Start(MultiplyIntegers(product));
    return WithLibraries([&] { return blas_.Multiply(product, stream_); });
  }

  Status Run(const heavy::IndexKernel& kernel, int64_t items, int64_t /*cost*/,
             Call& call) override {
    RW_RETURN_IF_ERROR(call.Check());
    return Start(ForEachItem(kernel, items));
  }

  Status Softmax(const heavy::Runs& runs, Call& /*call*/) override {
    return Start(SoftmaxOfRuns(runs));
  }

  Status Fft(const heavy::Runs& runs, bool inverse, Call& call) override {
    return WithLibraries([&] { return fourier_.Transform(runs, inverse, call); });
  }

  Status Cholesky(const Matrices& a, int32_t* failed, Call& call) override {
    return WithLibraries([&] { return solver_.Cholesky(a, failed, call); });
  }

  Status Lu(const Matrices& a, int32_t* swaps, Call& call) override {
    return WithLibraries([&] { return solver_.Lu(a, swaps, call); });
  }

  Status Qr(const Matrices& a, const Matrices& q, Call& call) override {
    return WithLibraries([&] { return solver_.Qr(a, q, call); });
  }

  Status Eigh(const Matrices& a, double* values, int32_t* failed, Call& call) override {
    return WithLibraries([&] { return solver_.Eigh(a, values, failed, call); });
  }

  Status SolveTriangular(const Matrices& a, bool lower, const Matrices& b, Call& call) override {
    return WithLibraries([&] { return blas_.Solve(a, lower, b, stream_, call); });
  }

  // Packing is host code, so the rows make a round trip.
  StatusOr<Matrix> Pack(DType type, int rows, int columns, const std::byte* stored,
                        Call& call) override {
    const int64_t tile_bytes = RowTileBytes(type, columns);
    const int64_t row_bytes = RowBytes(type, columns);
    Matrix matrix = {type, rows, columns};
    RW_ASSIGN_OR_RETURN(matrix.packed, call.Allocate(DivideUp(rows, kTileRows) * tile_bytes));
    const int64_t rows_per_copy = DivideUp(kBytesPerCopy, tile_bytes) * kTileRows;
    for (int64_t first = 0; first < rows; first += rows_per_copy) {
      RW_RETURN_IF_ERROR(call.Check());
      const auto count = static_cast<int>(std::min(rows_per_copy, rows - first));
      std::vector<std::byte> plain(count * row_bytes);
      std::vector<std::byte> packed(DivideUp(count, kTileRows) * tile_bytes);
      RW_RETURN_IF_ERROR(
          Copy(plain.data(), stored + first * row_bytes, plain.size(), cudaMemcpyDeviceToHost));
      for (int row = 0; row < count; row += kTileRows) {
        PackRowTile(type, &plain[row * row_bytes], std::min(kTileRows, count - row), columns,
                    &packed[row / kTileRows * tile_bytes]);
      }
      RW_RETURN_IF_ERROR(Copy(matrix.packed.get() + first / kTileRows * tile_bytes, packed.data(),
                              packed.size(), cudaMemcpyHostToDevice));
    }
    return matrix;
  }

  // The backend has a stream of its own, so ours is drained first.
  Status WithBackend(const ScratchLimits& limits,
                     const std::function<void(Backend&)>& use) override {
    RW_RETURN_IF_ERROR(Bind());
    RW_RETURN_IF_ERROR(ToStatus(cudaStreamSynchronize(stream_), "finish tensor work"));
    return backend_.Use(limits, use);
  }

  Status Collect(tensor::Collective kind, tensor::Type type, int64_t count,
                 std::span<const Member> members) override {
    std::vector<Rank> ranks;
    for (const Member& member : members) {
      const auto& gpu = static_cast<const StreamKernels&>(*member.gpu);
      ranks.push_back({gpu.device_, gpu.stream_, member.from, member.to});
    }
    return cuda::Collect(kind, type, count, ranks);
  }

 private:
  Status Bind() const { return ToStatus(cudaSetDevice(device_), "select the device"); }

  Status Start(const KernelLaunch& launch) const {
    if (launch.empty()) return OkStatus();
    RW_RETURN_IF_ERROR(Bind());
    return ToStatus(launch.Start(stream_), "start a kernel");
  }

  Status Copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) const {
    RW_RETURN_IF_ERROR(Bind());
    RW_RETURN_IF_ERROR(ToStatus(cudaMemcpyAsync(to, from, bytes, kind, stream_), "copy"));
    return ToStatus(cudaStreamSynchronize(stream_), "finish a copy");
  }

  template <typename Body>
  Status WithLibraries(const Body& body) {
    const std::lock_guard lock(library_mutex_);
    RW_RETURN_IF_ERROR(Bind());
    return body();
  }

  int device_;
  cudaStream_t stream_;
  std::mutex library_mutex_;
  Blas blas_;
  Solver solver_;
  Fourier fourier_;
  heavy::LentBackend backend_;
};

}  // namespace
}  // namespace ropewalk::cuda

namespace ropewalk::tensor {

std::shared_ptr<HeavyKernels> MakeGpuHeavyKernels(int device, cudaStream_t stream) {
  return std::make_shared<cuda::StreamKernels>(device, stream);
}

}  // namespace ropewalk::tensor
