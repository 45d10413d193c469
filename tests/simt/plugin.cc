// SIMT_DEVICES is the number of devices, and SIMT_MEMORY the size of each in bytes. Once the file
// SIMT_FAULT_FILE exists, the next kernel fails. With SIMT_SPOILED, tensor cores give wrong sums.
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <string>

#include "kernels/cuda/cuda_backend.h"
#include "tests/simt/simulator.h"

namespace ropewalk {
namespace {

void Configure() {
  if (const char* count = std::getenv("SIMT_DEVICES")) simt::SetDeviceCount(std::stoi(count));
  if (const char* file = std::getenv("SIMT_FAULT_FILE")) {
    simt::FaultWhen([file] { return std::filesystem::exists(file); });
  }
  simt::SpoilTensorCores(std::getenv("SIMT_SPOILED") != nullptr);
}

StatusOr<std::vector<kernels::CudaDevice>> ListSimulatedDevices() {
  static std::once_flag configured;
  std::call_once(configured, Configure);
  return kernels::cuda::ListDevices();
}

StatusOr<std::unique_ptr<kernels::Device>> OpenSimulatedDevice(
    const kernels::DeviceOptions& options) {
  RW_RETURN_IF_ERROR(ListSimulatedDevices().status());
  return kernels::cuda::Open(options);
}

}  // namespace
}  // namespace ropewalk

extern "C" const ropewalk::kernels::CudaPlugin ropewalk_cuda_plugin = {
    ROPEWALK_VERSION, ropewalk::ListSimulatedDevices, ropewalk::OpenSimulatedDevice};
