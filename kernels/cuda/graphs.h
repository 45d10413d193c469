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

// Runs a list of launches in order.
class Graph {
 public:
  // May give null. It is built from nodes, since a capture would be spoiled by any other thread's
  // wait for the device.
  static std::shared_ptr<Graph> Build(std::span<const KernelLaunch> launches);
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  const std::vector<KernelLaunch>& launches() const { return launches_; }
  // Makes it a graph of another list of as many. Launches that have been started are not changed.
  cudaError_t Rewrite(std::span<const KernelLaunch> launches);
  cudaError_t Start(cudaStream_t stream) const { return cudaGraphLaunch(executable_, stream); }

 private:
  std::vector<KernelLaunch> launches_;
  std::vector<cudaGraphNode_t> nodes_;
  cudaGraph_t outline_ = nullptr;  // which owns the nodes
  cudaGraphExec_t executable_ = nullptr;
};

// The graphs of all models on one device, within its account of memory. Thread-safe.
class GraphCache {
 public:
  static GraphCache& Of(int device);
  explicit GraphCache(DeviceMemory& memory) : memory_(memory) {}

  // A spare graph is rewritten for each list that has none of its own.
  enum class Use { kOwn, kSpare };

  // Both may give null. A spare one that is found has as many launches.
  std::shared_ptr<Graph> Find(const void* owner, Use use,
                              const std::vector<KernelLaunch>& launches);
  // The graphs that have been unused for longest make room.
  std::shared_ptr<Graph> Add(const void* owner, Use use, const std::vector<KernelLaunch>& launches);

  void Drop(const void* owner);

 private:
  struct Entry {
    const void* owner;
    Use use;
    std::shared_ptr<Graph> graph;
  };

  DeviceMemory& memory_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // most recently used first
};

}  // namespace ropewalk::kernels::cuda
