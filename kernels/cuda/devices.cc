#include <cuda_runtime.h>

#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/errors.h"

namespace ropewalk::cuda {
namespace {

// The first with the int8 mma shapes and cp.async.
constexpr int kLeastCapability = 80;

std::string Version(int number) { return fmt::format("{}.{}", number / 1000, number % 1000 / 10); }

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

}  // namespace ropewalk::cuda
