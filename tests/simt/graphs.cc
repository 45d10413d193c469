// Stands in for the CUDA runtime's graphs. Each takes device memory, and can be made to fail.
#include <algorithm>
#include <atomic>
#include <cstddef>
#include <list>
#include <map>
#include <mutex>
#include <vector>

#include "tests/simt/memory.h"
#include "tests/simt/simulator.h"

struct CUgraphNode_st {
  cudaLaunchConfig_t config;
  void* kernel;
  ropewalk::simt::KernelType type;
  std::vector<std::max_align_t> params;
  const CUgraphNode_st* original = nullptr;
};
struct CUgraph_st {
  std::list<CUgraphNode_st> nodes;
};
struct CUgraphExec_st : CUgraph_st {
  void* memory = nullptr;
};

namespace ropewalk::simt {
namespace {

std::mutex kernel_mutex;
std::map<void*, KernelType> kernel_types;
std::atomic<GraphFailure> graph_failure = GraphFailure::kNone;
std::atomic<size_t> node_bytes = kUsualNodeBytes;

bool Describe(const cudaKernelNodeParams& params, CUgraphNode_st& node) {
  const std::lock_guard lock(kernel_mutex);
  const auto type = kernel_types.find(params.func);
  if (type == kernel_types.end()) return false;
  node.config = {params.gridDim, params.blockDim, params.sharedMemBytes};
  node.kernel = params.func;
  node.type = type->second;
  node.params.resize(node.type.params_bytes / sizeof(std::max_align_t) + 1);
  std::memcpy(node.params.data(), params.kernelParams[0], node.type.params_bytes);
  return true;
}

}  // namespace

void RegisterKernel(void* kernel, KernelType type) {
  const std::lock_guard lock(kernel_mutex);
  kernel_types.try_emplace(kernel, type);
}

void SetGraphs(GraphFailure failure, size_t bytes_per_node) {
  graph_failure = failure;
  node_bytes = bytes_per_node;
}

}  // namespace ropewalk::simt

namespace simt = ropewalk::simt;

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned) {
  *graph = new CUgraph_st;
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* dependencies, size_t dependency_count,
                                   const cudaKernelNodeParams* params) {
  if (simt::graph_failure == simt::GraphFailure::kAtNode) return cudaErrorInvalidValue;
  CUgraphNode_st added = {};
  if (!simt::Describe(*params, added)) return cudaErrorInvalidDeviceFunction;
  // A node runs as early as its dependencies allow.
  auto place = graph->nodes.end();
  const auto waits_for = [&](const CUgraphNode_st& other) {
    return std::count(dependencies, dependencies + dependency_count, &other) > 0;
  };
  while (place != graph->nodes.begin() && !waits_for(*std::prev(place))) --place;
  *node = &*graph->nodes.insert(place, std::move(added));
  (*node)->original = *node;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long) {
  if (simt::graph_failure == simt::GraphFailure::kAtBuild) return cudaErrorMemoryAllocation;
  void* memory = nullptr;
  const cudaError_t error =
      simt::AllocateForDriver(&memory, graph->nodes.size() * simt::node_bytes);
  if (error == cudaSuccess) *executable = new CUgraphExec_st{*graph, memory};
  return error;
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* params) {
  if (simt::graph_failure == simt::GraphFailure::kAtRewrite) return cudaErrorInvalidValue;
  const auto copy = std::ranges::find(executable->nodes, node->original, &CUgraphNode_st::original);
  if (copy == executable->nodes.end()) return cudaErrorInvalidValue;
  return simt::Describe(*params, *copy) ? cudaSuccess : cudaErrorInvalidDeviceFunction;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  simt::FreeDeviceMemory(executable->memory);
  delete executable;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  if (simt::graph_failure == simt::GraphFailure::kAtLaunch) return cudaErrorMemoryAllocation;
  for (const CUgraphNode_st& node : executable->nodes) {
    cudaLaunchConfig_t config = node.config;
    config.stream = stream;
    const cudaError_t error = node.type.launch(config, node.kernel, node.params.data());
    if (error != cudaSuccess) return error;
  }
  simt::CountGraphLaunch();
  return cudaSuccess;
}
