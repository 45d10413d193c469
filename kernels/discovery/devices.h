// Finds the devices, and opens the one that a setting names.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/status.h"
#include "kernels/backend.h"
#include "kernels/cuda_plugin.h"

namespace ropewalk::kernels::discovery {

struct DeviceChoice {
  enum class Kind { kAuto, kCpu, kCuda } kind = Kind::kAuto;
  int index = 0;
};

// "auto", "cpu" or "cuda[:N]".
StatusOr<DeviceChoice> ParseDevice(std::string_view text);

// ROPEWALK_CUDA_PLUGIN, or else lib/ropewalk beside the program's folder.
std::string CudaPluginPath();
StatusOr<const CudaPlugin*> LoadCudaPlugin();

// The index of the first GPU that can be used, or why there is none.
StatusOr<int> FirstUsableGpu();

StatusOr<std::unique_ptr<Device>> OpenGpu(DeviceOptions options);

// "auto" takes a GPU if there is one, and logs why not. With 0 threads, it takes UsableCores().
StatusOr<std::unique_ptr<Backend>> OpenNamedBackend(std::string_view device, int threads);

}  // namespace ropewalk::kernels::discovery
