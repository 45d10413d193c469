// What tests can see and change of the simulated device.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <functional>
#include <string>

namespace ropewalk::simt {

struct Counters {
  int allocations = 0;
  int pinned_uploads = 0;
  int pageable_copies = 0;
  int downloads = 0;
  int kernels = 0;
  int graph_launches = 0;
};

Counters ReadCounters();

// Forgets a sticky error and zeroes the counters. The seed orders blocks, warps and lanes.
void Reset(unsigned seed = 1, size_t memory_bytes = size_t{1} << 30);

// Devices have memory and streams of their own, and share the rest. There is 1 at first.
void SetDeviceCount(int count);

// After this many more kernels, one fails as after a hardware fault, and the error sticks.
void InjectFault(int kernels);
// The same, for the first kernel before which the condition holds.
void FaultWhen(std::function<bool()> condition);

// Makes each mma's first sum too large by 1, as a bad tensor core might.
void SpoilTensorCores(bool spoiled);

enum class GraphFailure { kNone, kAtNode, kAtBuild, kAtRewrite, kAtLaunch };
inline constexpr size_t kUsualNodeBytes = 10 << 10;
void SetGraphs(GraphFailure failure, size_t bytes_per_node = kUsualNodeBytes);

// The rest is for the stand-ins.

void CountGraphLaunch();
// As cudaMalloc, but not counted as one.
cudaError_t AllocateForDriver(void** memory, size_t bytes);

// Queues work on a stream. It returns what went wrong, or nothing.
cudaError_t Enqueue(cudaStream_t stream, std::function<std::string()> work);

}  // namespace ropewalk::simt
