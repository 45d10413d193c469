#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/cuda_backend.h"
#include "tests/kernels/conformance.h"

namespace ropewalk::kernels {

std::vector<std::unique_ptr<Backend>> BackendsUnderTest(int threads) {
  std::vector<std::unique_ptr<Backend>> backends;
  backends.push_back(cpu::MakeCpuBackend(threads).value());
  backends.push_back(cuda::MakeBackend({.threads = threads}).value());
  return backends;
}

bool BackendsAreSimulated() { return cuda::ListDevices().value().at(0).name == "SIMT executor"; }

}  // namespace ropewalk::kernels
