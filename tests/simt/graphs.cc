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
  const std::lock_guard lock(simt::kernel_mutex);
  const auto type = simt::kernel_types.find(params->func);
  if (type == simt::kernel_types.end()) return cudaErrorInvalidDeviceFunction;
  const auto* first = static_cast<const std::byte*>(params->kernelParams[0]);
  CUgraphNode_st added = {
      {params->gridDim, params->blockDim, params->sharedMemBytes}, params->func, type->second};
  added.params.resize(added.type.params_bytes / sizeof(std::max_align_t) + 1);
  std::memcpy(added.params.data(), first, added.type.params_bytes);
  // A node runs as early as its dependencies allow.
  auto place = graph->nodes.end();
  const auto waits_for = [&](const CUgraphNode_st& other) {
    return std::count(dependencies, dependencies + dependency_count, &other) > 0;
  };
  while (place != graph->nodes.begin() && !waits_for(*std::prev(place))) --place;
  *node = &*graph->nodes.insert(place, std::move(added));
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
