#pragma once

#include <chrono>
#include <cstdint>

#include "server/cli/setting.h"

namespace ropewalk {

struct TensorSettings {
  int64_t memory_bytes = 0;  // for each device; 0 is the device's default
  std::chrono::seconds lease{60};
  int workers = 4;
  int max_queue = 256;
  int cpu_devices = 1;
};

inline constexpr Setting<TensorSettings> kTensorSettings[] = {
    {"tensor-memory", SizeMember<&TensorSettings::memory_bytes>,
     "What tensors may take on each device, such as 2GiB (default: half of a GPU's memory, and a "
     "quarter of the machine's)"},
    {"tensor-lease", SecondsMember<&TensorSettings::lease, 1, 7 * 24 * 3600>,
     "Seconds after which a handle that nobody uses or renews is freed (default: 60)"},
    {"tensor-workers", IntMember<&TensorSettings::workers, 1, 256>,
     "Tensor calls that run at once, and as many compiles (default: 4)"},
    {"tensor-queue", IntMember<&TensorSettings::max_queue, 0, 1 << 16>,
     "Tensor calls that may wait; more are refused (default: 256)"},
    {"cpu-devices", IntMember<&TensorSettings::cpu_devices, 1, 64>,
     "Devices to split the CPU into, for replicas and partitions (default: 1)"},
};

}  // namespace ropewalk
