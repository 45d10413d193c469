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

Graph BuildGraph(std::span<const KernelLaunch> launches) {
  cudaGraph_t nodes = nullptr;
  if (cudaGraphCreate(&nodes, 0) != cudaSuccess) return nullptr;
  cudaGraphNode_t last = nullptr;
  cudaGraphExec_t executable = nullptr;
  const auto append = [&](const KernelLaunch& launch) {
    return launch.Append(nodes, last) == cudaSuccess;
  };
  const bool built = std::ranges::all_of(launches, append) &&
                     cudaGraphInstantiateWithFlags(&executable, nodes, 0) == cudaSuccess;
  cudaGraphDestroy(nodes);
  return built ? Graph(executable, cudaGraphExecDestroy) : nullptr;
}

GraphCache& GraphCache::Of(int device) {
  static std::mutex mutex;
  static auto* const caches = new std::map<int, GraphCache>;
  const std::lock_guard lock(mutex);
  return caches->try_emplace(device, DeviceMemory::Of(device)).first->second;
}

Graph GraphCache::Find(const std::vector<KernelLaunch>& launches) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(entries_, launches, &Entry::launches);
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->graph;
}

Graph GraphCache::Add(const void* owner, const std::vector<KernelLaunch>& launches) {
  const int64_t bytes = std::ssize(launches) * kBytesPerNode;
  std::unique_lock lock(mutex_);
  while (entries_.size() >= kMaxGraphs || !memory_.TakeForGraph(bytes)) {
    if (entries_.empty()) return nullptr;
    entries_.pop_back();
  }
  // Other models' steps go on meanwhile.
  lock.unlock();
  Graph built = BuildGraph(launches);
  if (built == nullptr) {
    memory_.ReturnFromGraph(bytes);
    return nullptr;
  }
  CUgraphExec_st* executable = built.get();
  Graph charged(executable, [this, bytes, built = std::move(built)](CUgraphExec_st*) mutable {
    built.reset();
    memory_.ReturnFromGraph(bytes);
  });
  lock.lock();
  entries_.push_front({owner, launches, charged});
  return charged;
}

void GraphCache::Drop(const void* owner) {
  const std::lock_guard lock(mutex_);
  entries_.remove_if([owner](const Entry& entry) { return entry.owner == owner; });
}

}  // namespace ropewalk::kernels::cuda
