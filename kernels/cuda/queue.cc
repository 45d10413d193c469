#include "kernels/cuda/queue.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace ropewalk::kernels::cuda {
namespace {

constexpr size_t kFirstStagingBytes = 4 << 20;
constexpr size_t kLeastStagedBytes = 256;
// A build costs more than a step, but a list with a graph of its own is never rewritten.
constexpr int kRepeatsForOwnGraph = 4;
constexpr int64_t kLongestPause = 1024;

// Host memory that copies need not wait for.
StatusOr<Buffer> AllocatePinned(size_t bytes) {
  void* memory = nullptr;
  RW_RETURN_IF_ERROR(ToStatus(cudaMallocHost(&memory, bytes), "allocate pinned memory"));
  return Buffer(static_cast<std::byte*>(memory), cudaFreeHost);
}

}  // namespace

Queue::Queue(std::shared_ptr<Stream> stream, const DeviceOptions& options)
    : options_(options),
      owner_(std::move(stream)),
      graphs_(GraphCache::Of(options.index)),
      stream_(owner_->handle()) {}

StatusOr<std::shared_ptr<Queue>> Queue::Open(std::shared_ptr<Stream> stream,
                                             const DeviceOptions& options) {
  RW_RETURN_IF_ERROR(stream->Bind());
  std::shared_ptr<Queue> queue(new Queue(std::move(stream), options));
  for (Flight& flight : queue->flights_) {
    queue->Check(cudaEventCreateWithFlags(&flight.finished, cudaEventDisableTiming),
                 "create an event");
  }
  RW_RETURN_IF_ERROR(queue->status_);
  RW_RETURN_IF_ERROR(queue->AddStaging(kFirstStagingBytes));
  return queue;
}

Queue::~Queue() {
  owner_->Bind().IgnoreError();
  graphs_.Drop(this);
  staging_.clear();
  for (const Flight& flight : flights_) {
    if (flight.finished != nullptr) cudaEventDestroy(flight.finished);
  }
}

Status Queue::AddStaging(size_t size) {
  const StatusOr<Buffer> device = owner_->Allocate(static_cast<int64_t>(size));
  if (staging_.empty()) RW_RETURN_IF_ERROR(device.status());
  RW_ASSIGN_OR_RETURN(const Buffer host, AllocatePinned(kFlights * size));
  // A step must not fail for want of room, and kernels can read pinned memory over the bus.
  staging_.push_back({host, device.value_or(nullptr), size});
  return OkStatus();
}

// The largest that is on the device.
void Queue::KeepOneStaging() {
  std::erase_if(staging_, [](const Staging& staging) { return staging.device == nullptr; });
  staging_.erase(staging_.begin(), staging_.end() - 1);
}

Queue::Flight& Queue::Boarding() {
  if (submitted_ - landed_ == kFlights) Wait(Ticket{landed_ + 1}).IgnoreError();
  return flights_[submitted_ % kFlights];
}

std::byte* Queue::HostSide(const Staging& staging) const {
  return staging.host.get() + submitted_ % kFlights * staging.size;
}

Queue::Room Queue::TakeRoom(size_t bytes) {
  Boarding();
  // Rounded up, so that later addresses, and with them the graph, survive a page table's growth.
  const size_t room = std::bit_ceil(std::max(bytes, kLeastStagedBytes));
  if (status_.ok() && staging_.back().used + room > staging_.back().size) {
    status_.Update(AddStaging(2 * (staging_.back().size + room)));
  }
  if (!status_.ok()) return {};
  Staging& staging = staging_.back();
  const size_t offset = std::exchange(staging.used, staging.used + room);
  std::byte* host = HostSide(staging) + offset;
  return {host, staging.device != nullptr ? staging.device.get() + offset : host};
}

const void* Queue::StageBytes(std::span<const std::byte> bytes) {
  const Room room = TakeRoom(bytes.size());
  if (room.host != nullptr) std::ranges::copy(bytes, room.host);
  return room.device;
}

void Queue::Fetch(const void* from, std::span<std::byte> to) {
  if (!to.empty()) Boarding().fetched.push_back({from, TakeRoom(to.size()).host, to});
}

void Queue::Launch(const KernelLaunch& launch) {
  if (launch.empty()) return;
  Boarding().launches.push_back(launch);
  ++changes_;
}

// A graph that holds the launches or can be rewritten to, or null.
std::shared_ptr<Graph> Queue::GraphOf(const std::vector<KernelLaunch>& launches) {
  using enum GraphCache::Use;
  if (std::shared_ptr<Graph> own = graphs_.Find(this, kOwn, launches)) return own;
  std::shared_ptr<Graph> spare = graphs_.Find(this, kSpare, launches);
  repeats_ = spare != nullptr && spare->launches() == launches ? repeats_ + 1 : 0;
  if (spare != nullptr && repeats_ != kRepeatsForOwnGraph) return spare;
  if (pause_ > 0) {
    --pause_;
    return spare;
  }
  std::shared_ptr<Graph> built = graphs_.Add(this, spare != nullptr ? kOwn : kSpare, launches);
  if (built == nullptr) {
    NoteGraphFailure();
    return spare;
  }
  ++graph_counts_.built;
  return built;
}

void Queue::NoteGraphFailure() {
  ++graph_counts_.failed;
  pause_ = next_pause_;
  next_pause_ = std::min(2 * next_pause_, kLongestPause);
}

// Returns the graph that has started the launches, or null.
std::shared_ptr<Graph> Queue::Replay(const std::vector<KernelLaunch>& launches) {
  std::shared_ptr<Graph> graph = GraphOf(launches);
  if (graph == nullptr) return nullptr;
  // The first launch uploads the graph. If the device itself is lost, single launches will say so.
  if (graph->Rewrite(launches) == cudaSuccess && graph->Start(stream_) == cudaSuccess) return graph;
  NoteGraphFailure();
  graphs_.Drop(this);
  return nullptr;
}

Ticket Queue::Submit() {
  status_.Update(owner_->Bind());
  Flight& flight = Boarding();
  for (Staging& staging : staging_) {
    const size_t used = std::exchange(staging.used, 0);
    if (used == 0 || staging.device == nullptr || !status_.ok()) continue;
    Check(cudaMemcpyAsync(staging.device.get(), HostSide(staging), used, cudaMemcpyHostToDevice,
                          stream_),
          "upload a step's inputs");
  }
  ++changes_;
  const bool wants_graph = std::exchange(wants_graph_, false);
  if (!flight.launches.empty() && status_.ok()) {
    if (wants_graph) flight.graph = Replay(flight.launches);
    ++(flight.graph != nullptr ? graph_counts_.replayed : graph_counts_.single);
    for (const KernelLaunch& launch : flight.launches) {
      if (flight.graph == nullptr && status_.ok()) Check(launch.Start(stream_), "start a kernel");
    }
  }
  for (const auto& [from, pinned, to] : flight.fetched) {
    if (!status_.ok()) break;
    Check(cudaMemcpyAsync(pinned, from, to.size(), cudaMemcpyDeviceToHost, stream_),
          "download a step's results");
  }
  if (status_.ok()) Check(cudaEventRecord(flight.finished, stream_), "record an event");
  const Ticket ticket{++submitted_};
  if (staging_.size() > 1) {
    Wait(ticket).IgnoreError();
    KeepOneStaging();
  }
  return ticket;
}

Status Queue::Wait(Ticket ticket) {
  while (Ticket{landed_} < ticket) {
    Flight& flight = flights_[landed_++ % kFlights];
    if (status_.ok()) Check(cudaEventSynchronize(flight.finished), "run a step");
    if (status_.ok()) {
      for (const auto& [from, pinned, to] : flight.fetched)
        std::copy_n(pinned, to.size(), to.data());
      if (!flight.launches.empty() && options_.after_launches) {
        options_.after_launches(flight.launches);
      }
    }
    flight.launches.clear();
    flight.fetched.clear();
    flight.graph.reset();
  }
  return status_;
}

}  // namespace ropewalk::kernels::cuda
