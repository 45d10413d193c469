// CUDA graphs of lists of launches. A graph only saves time, so one that cannot be had is no error.
#pragma once

#include <cuda_runtime.h>

#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "kernels/cuda/common/launch.h"
#include "kernels/cuda/stream.h"

namespace ropewalk::kernels::cuda {

using Graph = std::shared_ptr<CUgraphExec_st>;

// Runs the launches in order, or is null. It is built from nodes, since a capture would be spoiled
// by any other thread's wait for the device.
Graph BuildGraph(std::span<const KernelLaunch> launches);

// The graphs of all models on one device, within its account of memory. Thread-safe.
class GraphCache {
 public:
  static GraphCache& Of(int device);
  explicit GraphCache(DeviceMemory& memory) : memory_(memory) {}

  // Both may give null.
  Graph Find(const std::vector<KernelLaunch>& launches);
  // The graphs that have been unused for longest make room.
  Graph Add(const void* owner, const std::vector<KernelLaunch>& launches);

  void Drop(const void* owner);

 private:
  struct Entry {
    const void* owner;
    std::vector<KernelLaunch> launches;
    Graph graph;
  };

  DeviceMemory& memory_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // most recently used first
};

}  // namespace ropewalk::kernels::cuda
