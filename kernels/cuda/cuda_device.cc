// All of a device's work goes to its one stream, so models and tensors never wait for each other.
#include <cuda_runtime.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "kernels/cuda/common/errors.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/model/ops.h"
#include "kernels/cuda/queue.h"
#include "kernels/cuda/stream.h"
#include "kernels/cuda/tensor/launches.h"
#include "kernels/cuda/tensor/routines.h"

namespace ropewalk::kernels::cuda {
namespace {

// The first with the int8 mma shapes and cp.async.
constexpr int kLeastCapability = 80;
constexpr int64_t kBytesPerUpload = 32 << 20;

std::string Version(int number) { return fmt::format("{}.{}", number / 1000, number % 1000 / 10); }

class GpuDevice final : public Device {
 public:
  GpuDevice(DeviceInfo info, const DeviceOptions& options)
      : Device(std::move(info), options), stream_(std::make_shared<Stream>(options.index)) {}

  // Queued work may use the libraries' handles.
  ~GpuDevice() override {
    if (libraries_) Wait().IgnoreError();
  }

  int64_t FreeMemory() const override {
    return stream_->Bind().ok() ? stream_->memory().FreeBytes() : 0;
  }

  bool SharesMemory() const override { return stream_->memory().HasHoldersBesides(stream_.get()); }

  StatusOr<Buffer> AllocateLasting(int64_t bytes) override {
    bytes = std::max<int64_t>(bytes, 1);
    RW_ASSIGN_OR_RETURN(Buffer memory, stream_->Allocate(bytes));
    RW_RETURN_IF_ERROR(
        ToStatus(cudaMemsetAsync(memory.get(), 0, bytes, stream_->handle()), "clear memory"));
    return memory;
  }

  StatusOr<Buffer> AllocateBrief(int64_t bytes) override {
    StatusOr<Buffer> memory = stream_->AllocateInOrder(bytes);
    if (!memory.ok())
      return WithContext(memory.status(), fmt::format("{} bytes on {}", bytes, name()));
    return memory;
  }

  Status Upload(std::span<const std::byte> host, void* device) override {
    return stream_->CopyAndWait(device, host.data(), host.size(), cudaMemcpyHostToDevice);
  }

  Status Download(const void* device, std::span<std::byte> host) override {
    return stream_->CopyAndWait(host.data(), device, host.size(), cudaMemcpyDeviceToHost);
  }

  Status Wait() override { return stream_->Wait(); }

  Status Copy(Device& source, const std::byte* from, std::byte* to, size_t bytes) override {
    if (!source.is_gpu()) return Upload({from, bytes}, to);
    // Another stream must have written the source before the copy, and keep it until after.
    if (&source != this) RW_RETURN_IF_ERROR(source.Wait());
    RW_RETURN_IF_ERROR(stream_->Bind());
    RW_RETURN_IF_ERROR(ToStatus(
        cudaMemcpyPeerAsync(to, index(), from, source.index(), bytes, stream_->handle()), "copy"));
    return &source != this ? Wait() : OkStatus();
  }

  Status Collect(tensor::Collective kind, tensor::Type type, int64_t count,
                 std::span<const Member> members) override {
    std::vector<tensors::Rank> ranks;
    for (const Member& member : members) {
      Stream& stream = *static_cast<GpuDevice*>(member.device)->stream_;
      RW_RETURN_IF_ERROR(stream.Bind());
      ranks.push_back({member.device->index(), stream.handle(), member.from, member.to});
    }
    return tensors::Collect(kind, type, count, ranks);
  }

  Status Run(tensor::Kernel kernel, int64_t items, double /*cost*/,
             const StopCondition& /*stop*/) override {
    if (items == 0) return OkStatus();
    RW_RETURN_IF_ERROR(stream_->Bind());
    return ToStatus(tensors::StartItems(kernel, items, stream_->handle()), "start a kernel");
  }

  Status Compute(const tensor::Routine& routine, const StopCondition& stop) override {
    RW_RETURN_IF_ERROR(stream_->Bind());
    return std::visit([&](const auto& one) { return Start(one, stop); }, routine);
  }

  int64_t PackedBytes(const Matrix& matrix) const override {
    return DivideUp(matrix.rows, model::kTileRows) * model::RowTileBytes(matrix);
  }

  // Packing is host code.
  Status Pack(const Matrix& matrix, const RowReader& read, const Slices& slices,
              int64_t read_bytes) override {
    const int64_t tile_bytes = model::RowTileBytes(matrix);
    const auto most_rows =
        static_cast<int>(DivideUp(kBytesPerUpload, tile_bytes) * model::kTileRows);
    const auto read_rows = static_cast<int>((read_bytes / tile_bytes + 1) * model::kTileRows);
    std::vector<std::byte> packed;
    for (int first = 0; first < matrix.rows; first += most_rows) {
      const int rows = std::min(most_rows, matrix.rows - first);
      packed.assign(DivideUp(rows, model::kTileRows) * tile_bytes, std::byte{0});
      RW_RETURN_IF_ERROR(ReadGroups(matrix, first, first + rows, read_rows, model::kTileRows, read,
                                    slices, [&](const std::byte* stored, int row, int count) {
                                      model::PackRowTile(
                                          matrix, stored, count,
                                          &packed[(row - first) / model::kTileRows * tile_bytes]);
                                    }));
      RW_RETURN_IF_ERROR(
          Upload(packed, matrix.packed.get() + first / model::kTileRows * tile_bytes));
    }
    return OkStatus();
  }

 private:
  StatusOr<std::unique_ptr<Backend>> MakeBackend() override {
    RW_ASSIGN_OR_RETURN(std::shared_ptr<Queue> queue, Queue::Open(stream_, options()));
    return cuda::MakeBackend(*this, std::move(queue));
  }

  Status Start(const KernelLaunch& launch) const {
    return launch.empty() ? OkStatus()
                          : ToStatus(launch.Start(stream_->handle()), "start a kernel");
  }

  Status Start(const tensor::Softmax& softmax, const StopCondition& /*stop*/) {
    return Start(tensors::SoftmaxOfRuns(softmax.runs));
  }

  template <typename Routine>
  Status Start(const Routine& routine, const StopCondition& stop) {
    if constexpr (std::is_same_v<Routine, tensor::MatrixProduct>) {
      if (IsInteger(routine.type)) return Start(tensors::MultiplyIntegers(routine));
    }
    const std::lock_guard lock(library_mutex_);
    if (!libraries_) libraries_.emplace(*this, stream_->handle());
    return libraries_->Compute(routine, stop);
  }

  const std::shared_ptr<Stream> stream_;
  std::mutex library_mutex_;
  std::optional<tensors::Libraries> libraries_;
};

}  // namespace

StatusOr<std::vector<CudaDevice>> ListDevices() {
  int driver = 0;
  RW_RETURN_IF_ERROR(ToStatus(cudaDriverGetVersion(&driver), "read the driver's version"));
  if (driver == 0) return Unavailable("no NVIDIA driver is installed (libcuda.so.1 was not found)");
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaErrorInsufficientDriver) {
    return Unavailable("the NVIDIA driver supports CUDA {}, but this build needs {}",
                       Version(driver), Version(CUDART_VERSION));
  }
  if (error == cudaErrorNoDevice) return Unavailable("the NVIDIA driver shows no GPU");
  RW_RETURN_IF_ERROR(ToStatus(error, "count the devices"));

  std::vector<CudaDevice> devices;
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp properties;
    RW_RETURN_IF_ERROR(ToStatus(cudaGetDeviceProperties(&properties, index), "describe a device"));
    CudaDevice& device =
        devices.emplace_back(CudaDevice{properties.name, 10 * properties.major + properties.minor,
                                        static_cast<int64_t>(properties.totalGlobalMem),
                                        fmt::format("driver for CUDA {}, built with {}",
                                                    Version(driver), Version(CUDART_VERSION))});
    if (device.capability < kLeastCapability) {
      device.usable = FailedPrecondition("{} has compute capability {}.{}, but 8.0 is needed",
                                         device.name, properties.major, properties.minor);
    }
  }
  return devices;
}

StatusOr<std::unique_ptr<Device>> Open(const DeviceOptions& options) {
  RW_ASSIGN_OR_RETURN(const std::vector<CudaDevice> devices, ListDevices());
  if (options.index < 0 || options.index >= std::ssize(devices)) {
    return NotFound("there is no cuda:{}; this machine has {} GPUs", options.index, devices.size());
  }
  const CudaDevice& device = devices[options.index];
  RW_RETURN_IF_ERROR(device.usable);
  DeviceInfo info = {.device = fmt::format("cuda:{}", options.index),
                     .name = device.name,
                     .threads = options.threads,
                     .memory_bytes = device.memory_bytes,
                     .reserve_bytes = DeviceMemory::ReserveOf(device.memory_bytes),
                     .dedicated_memory = true};
  return std::make_unique<GpuDevice>(std::move(info), options);
}

}  // namespace ropewalk::kernels::cuda
