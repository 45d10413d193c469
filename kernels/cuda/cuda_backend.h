// A GPU as a Device, and its Backend. They are built as the plug-in of kernels/cuda_plugin.h.
#pragma once

#include <memory>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cuda_plugin.h"

namespace ropewalk::kernels::cuda {

class Queue;

// Fails, with the reason, if there is no driver.
StatusOr<std::vector<CudaDevice>> ListDevices();
StatusOr<std::unique_ptr<Device>> Open(const DeviceOptions& options);

// On a device of its own.
inline StatusOr<std::unique_ptr<Backend>> MakeBackend(const DeviceOptions& options) {
  return Device::OpenBackend(Open(options));
}

// For the device's own use.
std::unique_ptr<Backend> MakeBackend(Device& device, std::shared_ptr<Queue> queue);

}  // namespace ropewalk::kernels::cuda
