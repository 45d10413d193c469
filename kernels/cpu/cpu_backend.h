// The CPU as a Device, and its Backend.
#pragma once

#include <memory>
#include <string_view>

#include "base/status.h"
#include "kernels/backend.h"
#include "kernels/cpu/simd/table.h"

namespace ropewalk::kernels::cpu {

StatusOr<std::unique_ptr<Device>> OpenCpu(const DeviceOptions& options);

// On a device of its own. See DeviceOptions.
inline StatusOr<std::unique_ptr<Backend>> MakeCpuBackend(int threads,
                                                         std::string_view simd_target = {}) {
  return Device::OpenBackend(
      OpenCpu({.threads = threads, .simd_target = std::string(simd_target)}));
}

// For the device's own use.
std::unique_ptr<Backend> MakeCpuBackend(Device& device, const simd::SimdKernels& simd);

}  // namespace ropewalk::kernels::cpu
