#pragma once

#include <chrono>
#include <cstdint>

namespace ropewalk::server::tensors {

struct TensorSettings {
  int64_t memory_bytes = 0;  // for each device; 0 is the device's default
  std::chrono::seconds lease{60};
  int workers = 4;
  int max_queue = 256;
  int cpu_devices = 1;
};

}  // namespace ropewalk::server::tensors
