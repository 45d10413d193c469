// SIMT_DEVICES is the number of devices, and SIMT_MEMORY the size of each in bytes.
// After SIMT_FAULT_AFTER kernels, the next one fails.
#include <cstdlib>
#include <string>

#include "kernels/cuda/cuda_backend.h"
#include "kernels/tensor/cuda_gpu.h"
#include "tests/simt/simulator.h"

namespace ropewalk {
namespace {

StatusOr<std::vector<CudaDevice>> ListSimulatedDevices() {
  if (const char* count = std::getenv("SIMT_DEVICES")) simt::SetDeviceCount(std::stoi(count));
  return cuda::ListDevices();
}

StatusOr<std::unique_ptr<CudaBackend>> MakeSimulatedBackend(const CudaOptions& options) {
  if (const char* bytes = std::getenv("SIMT_MEMORY")) simt::Reset(1, std::stoll(bytes));
  if (const char* kernels = std::getenv("SIMT_FAULT_AFTER")) simt::InjectFault(std::stoi(kernels));
  RW_RETURN_IF_ERROR(ListSimulatedDevices().status());
  return cuda::MakeBackend(options);
}

}  // namespace
}  // namespace ropewalk

extern "C" const ropewalk::CudaPlugin ropewalk_cuda_plugin = {
    ROPEWALK_VERSION, ropewalk::ListSimulatedDevices, ropewalk::MakeSimulatedBackend,
    ropewalk::tensor::OpenCudaGpu};
