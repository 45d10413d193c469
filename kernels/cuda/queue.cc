#include "kernels/cuda/queue.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace ropewalk::cuda {
namespace {

constexpr size_t kFirstStagingBytes = 4 << 20;
constexpr size_t kLeastStagedBytes = 256;

}  // namespace

StatusOr<Buffer> AllocatePinned(size_t bytes) {
  void* memory = nullptr;
  RW_RETURN_IF_ERROR(ToStatus(cudaMallocHost(&memory, bytes), "allocate pinned memory"));
  return Buffer(static_cast<std::byte*>(memory), cudaFreeHost);
}

Queue::Queue(std::shared_ptr<Stream> stream, const DeviceOptions& options)
    : options_(options),
      owner_(std::move(stream)),
      graphs_(GraphCache::Of(options.index)),
      stream_(owner_->handle()) {}

StatusOr<std::shared_ptr<Queue>> Queue::Open(std::shared_ptr<Stream> stream,
                                             const DeviceOptions& options) {
  RW_RETURN_IF_ERROR(stream->Bind());
  std::shared_ptr<Queue> queue(new Queue(std::move(stream), options));
  queue->Check(cudaEventCreateWithFlags(&queue->finished_, cudaEventDisableTiming),
               "create an event");
  RW_RETURN_IF_ERROR(queue->status_);
  RW_RETURN_IF_ERROR(queue->AddStaging(kFirstStagingBytes));
  return queue;
}

Queue::~Queue() {
  owner_->Bind().IgnoreError();
  graphs_.Drop(this);
  staging_.clear();
  if (finished_ != nullptr) cudaEventDestroy(finished_);
}

Status Queue::AddStaging(size_t size) {
  const StatusOr<Buffer> device = owner_->Allocate(static_cast<int64_t>(size));
  if (staging_.empty()) RW_RETURN_IF_ERROR(device.status());
  RW_ASSIGN_OR_RETURN(const Buffer host, AllocatePinned(size));
  // A step must not fail for want of room, and kernels can read pinned memory over the bus.
  staging_.push_back({host, device.value_or(host), size});
  return OkStatus();
}

// The largest that is on the device.
void Queue::KeepOneStaging() {
  std::erase_if(staging_, [](const Staging& staging) { return staging.device == staging.host; });
  staging_.erase(staging_.begin(), staging_.end() - 1);
}

const void* Queue::StageBytes(std::span<const std::byte> bytes) {
  // Rounded up, so that later addresses, and with them the graph, survive a page table's growth.
  const size_t room = std::bit_ceil(std::max(bytes.size(), kLeastStagedBytes));
  if (status_.ok() && staging_.back().used + room > staging_.back().size) {
    status_.Update(AddStaging(2 * (staging_.back().size + room)));
  }
  if (!status_.ok()) return nullptr;
  Staging& staging = staging_.back();
  std::ranges::copy(bytes, staging.host.get() + staging.used);
  return staging.device.get() + std::exchange(staging.used, staging.used + room);
}

void Queue::Launch(const KernelLaunch& launch) {
  if (!launch.empty()) launches_.push_back(launch);
}

// Returns whether a graph has started the launches.
bool Queue::Replay() {
  Graph graph = graphs_.Find(launches_);
  if (graph == nullptr) {
    misses_ = last_miss_ == launches_ ? misses_ + 1 : 1;
    if (misses_ == 1) last_miss_ = launches_;
    // A build costs more than a step. It waits until the same list comes twice running, and after a
    // failure until it has come twice as often.
    if (misses_ == 1 || !std::has_single_bit(static_cast<uint64_t>(misses_))) return false;
    graph = graphs_.Add(this, launches_);
    ++(graph != nullptr ? graph_counts_.built : graph_counts_.failed);
    if (graph == nullptr) return false;
  }
  // The first launch uploads the graph. If the device itself is lost, single launches will say so.
  if (cudaGraphLaunch(graph.get(), stream_) == cudaSuccess) return true;
  ++graph_counts_.failed;
  graphs_.Drop(this);
  return false;
}

void Queue::Flush(const void* from, std::span<std::byte> to) {
  status_.Update(owner_->Bind());
  for (Staging& staging : staging_) {
    const size_t used = std::exchange(staging.used, 0);
    if (used == 0 || staging.device == staging.host || !status_.ok()) continue;
    Check(cudaMemcpyAsync(staging.device.get(), staging.host.get(), used, cudaMemcpyHostToDevice,
                          stream_),
          "upload a step's inputs");
  }
  const bool repeats = std::exchange(repeats_, false);
  if (!launches_.empty() && status_.ok()) {
    const bool replayed = repeats && Replay();
    ++(replayed ? graph_counts_.replayed : graph_counts_.single);
    for (const KernelLaunch& launch : launches_) {
      if (!replayed && status_.ok()) Check(launch.Start(stream_), "start a kernel");
    }
  }
  if (status_.ok() && !to.empty()) {
    Check(cudaMemcpyAsync(to.data(), from, to.size(), cudaMemcpyDeviceToHost, stream_),
          "download a step's results");
  }
  if (status_.ok()) {
    Check(cudaEventRecord(finished_, stream_), "record an event");
    Check(cudaEventSynchronize(finished_), "run a step");
  }
  if (status_.ok() && !launches_.empty() && options_.after_launches) {
    options_.after_launches(launches_);
  }
  launches_.clear();
  KeepOneStaging();
}

}  // namespace ropewalk::cuda
