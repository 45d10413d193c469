// SIMT_MEMORY is the device's size in bytes. After SIMT_FAULT_AFTER kernels, the next one fails.
#include <cstdlib>

#include "kernels/cuda/cuda_backend.h"
#include "tests/simt/simulator.h"

namespace ropewalk {
namespace {

StatusOr<std::unique_ptr<CudaBackend>> MakeSimulatedBackend(const CudaOptions& options) {
  if (const char* bytes = std::getenv("SIMT_MEMORY")) simt::Reset(1, std::atoll(bytes));
  if (const char* kernels = std::getenv("SIMT_FAULT_AFTER")) simt::InjectFault(std::atoi(kernels));
  return cuda::MakeBackend(options);
}

}  // namespace
}  // namespace ropewalk

extern "C" const ropewalk::CudaPlugin ropewalk_cuda_plugin = {
    ROPEWALK_VERSION, ropewalk::cuda::ListDevices, ropewalk::MakeSimulatedBackend};
