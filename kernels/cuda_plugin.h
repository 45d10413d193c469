// What the CUDA plug-in offers. This header needs no CUDA Toolkit.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "kernels/device.h"

namespace ropewalk::kernels {

struct CudaDevice {
  std::string name;
  int capability = 0;  // 90 for compute capability 9.0
  int64_t memory_bytes = 0;
  std::string versions;  // of the driver and of this build
  Status usable;         // why not, if this build cannot run on it
};

// The plug-in exports one of these under kCudaPluginSymbol. It passes C++ types, so it only works
// with the program that it was built with.
struct CudaPlugin {
  const char* version;
  StatusOr<std::vector<CudaDevice>> (*list_devices)();
  // Nothing is set up on the GPU before its first use.
  StatusOr<std::unique_ptr<Device>> (*open)(const DeviceOptions& options);
};

inline constexpr char kCudaPluginSymbol[] = "ropewalk_cuda_plugin";

}  // namespace ropewalk::kernels
