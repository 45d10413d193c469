// What the CUDA plug-in offers. This header needs no CUDA Toolkit.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "kernels/backend.h"

namespace ropewalk {

namespace cuda {
class KernelLaunch;
}
namespace tensor {
class Gpu;
}

struct CudaDevice {
  std::string name;
  int capability = 0;  // 90 for compute capability 9.0
  int64_t memory_bytes = 0;
  std::string versions;  // of the driver and of this build
  Status usable;         // why not, if this build cannot run on it
};

struct CudaOptions {
  int device = 0;
  int threads = 1;  // for packing weights
  bool graphs = true;
  // Sees each list of launches once it has run, and while its inputs are still on the device.
  std::function<void(const std::vector<cuda::KernelLaunch>&)> after_launches;
};

// The plug-in exports one of these under kCudaPluginSymbol. It passes C++ types, so it only works
// with the program that it was built with.
struct CudaPlugin {
  const char* version;
  StatusOr<std::vector<CudaDevice>> (*list_devices)();
  StatusOr<std::unique_ptr<Backend>> (*make_backend)(const CudaOptions& options);
  // `index` is a usable device's. Nothing is set up on it before the first use.
  std::shared_ptr<tensor::Gpu> (*open_tensor_gpu)(int index);
};

inline constexpr char kCudaPluginSymbol[] = "ropewalk_cuda_plugin";

}  // namespace ropewalk
