// Work on the CPU is done by the time that its call returns.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/system.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/memory.h"
#include "kernels/cpu/simd_targets.h"
#include "kernels/cpu/tensor/loops.h"
#include "kernels/cpu/tensor/routines.h"
#include "kernels/ops/tensor/indexing.h"
#include "kernels/ops/tensor/random.h"
#include "kernels/ops/tensor/range_kernels.h"
#include "kernels/ops/tensor/unfold.h"
#include "kernels/thread_pool.h"

namespace ropewalk::kernels::cpu {
namespace {

constexpr int64_t kReserveBytes = 128 << 20;
constexpr int64_t kLeastReadBytes = 256 << 10;
// A kernel that costs less does not wait for the pool.
constexpr double kInlineCost = 150e3;
// Long enough for a kernel's blocks and tiles.
constexpr double kRunCost = 375e3;

class CpuDevice final : public Device {
 public:
  CpuDevice(DeviceInfo info, const DeviceOptions& options, const simd::SimdKernels& simd)
      : Device(std::move(info), options), simd_(simd), pool_(ThreadPool::Shared(options.threads)) {}

  int64_t FreeMemory() const override {
    const std::lock_guard lock(mutex_);
    return info().memory_bytes - lasting_bytes_ - held_bytes();
  }

  StatusOr<Buffer> AllocateLasting(int64_t bytes) override {
    const std::lock_guard lock(mutex_);
    lasting_bytes_ += bytes;
    return arena_.Allocate(bytes);
  }

  StatusOr<Buffer> AllocateBrief(int64_t bytes) override {
    if (Buffer memory = AllocateRecycled(bytes, quota_bytes() - held_bytes())) return memory;
    return ResourceExhausted("the system has no {} bytes to give to {}", bytes, name());
  }

  Status Upload(std::span<const std::byte> host, void* device) override {
    if (!host.empty()) std::memmove(device, host.data(), host.size());
    return OkStatus();
  }

  Status Download(const void* device, std::span<std::byte> host) override {
    return Upload({static_cast<const std::byte*>(device), host.size()}, host.data());
  }

  Status Wait() override { return OkStatus(); }

  Status Copy(Device& source, const std::byte* from, std::byte* to, size_t bytes) override {
    return source.Download(from, {to, bytes});
  }

  Status Run(tensor::Kernel kernel, int64_t items, double cost,
             const StopCondition& stop) override {
    const auto run = [&](int64_t begin, int64_t end) {
      std::visit([&](const auto* one) { RunRange(*one, begin, end); }, kernel);
    };
    if (static_cast<double>(items) * cost < kInlineCost) {
      if (items > 0) run(0, items);
      return OkStatus();
    }
    // Its items may meet, and one thread in order is quicker than sorting for several.
    if (std::holds_alternative<const tensor::ScatterKernel*>(kernel)) {
      return Slices(nullptr, &stop).ForEach(items, cost, run);
    }
    int64_t length =
        std::clamp<int64_t>(kRunCost / cost, 1, DivideUp<int64_t>(items, pool_->threads()));
    // So that threads share no cache line of a dense output.
    if (length > 1024) length = RoundUp<int64_t>(length, 512);
    return slices(stop).ForEach(items, cost, run, length);
  }

  Status Compute(const tensor::Routine& routine, const StopCondition& stop) override {
    const tensors::Workers workers = {*this, simd_, slices(stop)};
    return std::visit([&](const auto& one) { return tensors::Compute(one, workers); }, routine);
  }

  Slices slices(const StopCondition& stop) const override { return Slices(pool_.get(), &stop); }

  int64_t PackedBytes(const Matrix& matrix) const override {
    return 2 * simd::Bands(matrix.rows) * simd::PanelBytes(matrix);
  }

  Status Pack(const Matrix& matrix, const RowReader& read, const Slices& slices,
              int64_t read_bytes) override {
    for (int half = 0; half < 2 && matrix.rows % simd::kBandRows != 0; ++half) {
      std::memset(simd::Panel(matrix, matrix.rows / simd::kBandRows, half), 0,
                  simd::PanelBytes(matrix));
    }
    const int64_t bands =
        DivideUp(std::max(read_bytes, kLeastReadBytes), 2 * simd::PanelBytes(matrix));
    return ReadGroups(
        matrix, 0, matrix.rows, static_cast<int>(bands * simd::kBandRows), simd::kPanelRows, read,
        slices, [&](const std::byte* stored, int row, int count) {
          simd::PackPanel(
              matrix, stored, count,
              simd::Panel(matrix, row / simd::kBandRows, row % simd::kBandRows / simd::kPanelRows));
        });
  }

 private:
  StatusOr<std::unique_ptr<Backend>> MakeBackend() override { return MakeCpuBackend(*this, simd_); }

  template <typename Kernel>
  void RunRange(const Kernel& kernel, int64_t begin, int64_t end) const {
    if constexpr (std::is_same_v<Kernel, tensor::ElementwiseKernel>) {
      tensors::RunRange(kernel, begin, end, simd_.wide_vectors);
    } else if constexpr (requires { tensors::RunRange(kernel, begin, end); }) {
      tensors::RunRange(kernel, begin, end);
    } else if constexpr (tensor::RangeKernel<Kernel>) {
      kernel(begin, end);
    } else {
      for (int64_t item = begin; item < end; ++item) RunItem(kernel, item);
    }
  }

  const simd::SimdKernels& simd_;
  const std::shared_ptr<ThreadPool> pool_;
  mutable std::mutex mutex_;
  Arena arena_;
  int64_t lasting_bytes_ = 0;
};

}  // namespace

StatusOr<std::unique_ptr<Device>> OpenCpu(const DeviceOptions& options) {
  const std::vector<SimdTarget> targets = SupportedSimdTargets();
  if (targets.empty()) {
    return FailedPrecondition(
        "this CPU is too old: x86-64 needs AVX2 and FMA, and ARM needs dotprod");
  }
  std::string_view wanted = options.simd_target;
  if (const char* set = std::getenv("ROPEWALK_SIMD_TARGET"); wanted.empty() && set != nullptr)
    wanted = set;
  std::vector<std::string_view> names;
  for (const SimdTarget& target : targets) {
    names.push_back(target.name);
    if (!wanted.empty() && wanted != target.name) continue;
    const int64_t memory = options.quota_bytes > 0 ? options.quota_bytes : UsableMemory();
    return std::make_unique<CpuDevice>(
        DeviceInfo{"cpu", std::string(target.name), options.threads, memory, kReserveBytes},
        options, *target.kernels);
  }
  return InvalidArgument("this CPU cannot run the SIMD target {}; it has {}", wanted,
                         fmt::join(names, ", "));
}

}  // namespace ropewalk::kernels::cpu
