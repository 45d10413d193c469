#include "kernels/cuda/graphs.h"

#include <algorithm>
#include <map>
#include <utility>

namespace ropewalk::kernels::cuda {
namespace {

constexpr size_t kMaxGraphs = 256;
// An estimate: the driver does not tell a graph's size.
constexpr int64_t kBytesPerNode = 10 << 10;

}  // namespace

std::shared_ptr<Graph> Graph::Build(std::span<const KernelLaunch> launches) {
  auto graph = std::make_shared<Graph>();
  if (cudaGraphCreate(&graph->outline_, 0) != cudaSuccess) return nullptr;
  cudaGraphNode_t last = nullptr;
  for (const KernelLaunch& launch : launches) {
    if (launch.Append(graph->outline_, last) != cudaSuccess) return nullptr;
    graph->nodes_.push_back(last);
    graph->launches_.push_back(launch);
  }
  const cudaError_t error = cudaGraphInstantiateWithFlags(&graph->executable_, graph->outline_, 0);
  return error == cudaSuccess ? graph : nullptr;
}

Graph::~Graph() {
  if (executable_ != nullptr) cudaGraphExecDestroy(executable_);
  if (outline_ != nullptr) cudaGraphDestroy(outline_);
}

cudaError_t Graph::Rewrite(std::span<const KernelLaunch> launches) {
  for (size_t i = 0; i < launches.size(); ++i) {
    if (launches[i] == launches_[i]) continue;
    const cudaError_t error = launches[i].Replace(executable_, nodes_[i]);
    if (error != cudaSuccess) return error;
    launches_[i] = launches[i];
  }
  return cudaSuccess;
}

GraphCache& GraphCache::Of(int device) {
  static std::mutex mutex;
  static auto* const caches = new std::map<int, GraphCache>;
  const std::lock_guard lock(mutex);
  return caches->try_emplace(device, DeviceMemory::Of(device)).first->second;
}

std::shared_ptr<Graph> GraphCache::Find(const void* owner, Use use,
                                        const std::vector<KernelLaunch>& launches) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    if (entry.owner != owner || entry.use != use) return false;
    const std::vector<KernelLaunch>& held = entry.graph->launches();
    return use == Use::kSpare ? held.size() == launches.size() : held == launches;
  });
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->graph;
}

std::shared_ptr<Graph> GraphCache::Add(const void* owner, Use use,
                                       const std::vector<KernelLaunch>& launches) {
  const int64_t bytes = std::ssize(launches) * kBytesPerNode;
  std::unique_lock lock(mutex_);
  while (entries_.size() >= kMaxGraphs || !memory_.TakeForGraph(bytes)) {
    if (entries_.empty()) return nullptr;
    entries_.pop_back();
  }
  // Other models' steps go on meanwhile.
  lock.unlock();
  std::shared_ptr<Graph> built = Graph::Build(launches);
  if (built == nullptr) {
    memory_.ReturnFromGraph(bytes);
    return nullptr;
  }
  Graph* graph = built.get();
  std::shared_ptr<Graph> charged(graph, [this, bytes, built = std::move(built)](Graph*) mutable {
    built.reset();
    memory_.ReturnFromGraph(bytes);
  });
  lock.lock();
  entries_.push_front({owner, use, charged});
  return charged;
}

void GraphCache::Drop(const void* owner) {
  const std::lock_guard lock(mutex_);
  entries_.remove_if([owner](const Entry& entry) { return entry.owner == owner; });
}

}  // namespace ropewalk::kernels::cuda
