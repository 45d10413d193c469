// Collects a step's launches and host data, and runs them together.
//
// Nothing reaches the device until Submit, which makes one upload, starts the kernels and makes one
// download. Since a step is then a list of values, a CUDA graph is replayed exactly when the list
// equals the one that it holds, and is otherwise rewritten first. Models need not know about
// graphs, and a stale graph cannot be replayed.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cuda/common/errors.h"
#include "kernels/cuda/graphs.h"

namespace ropewalk::kernels::cuda {

// The first error sticks, and nothing runs after it.
class Queue {
 public:
  static StatusOr<std::shared_ptr<Queue>> Open(std::shared_ptr<Stream> stream,
                                               const DeviceOptions& options);
  ~Queue();

  const Status& status() const { return status_; }
  void Check(const Status& status) { status_.Update(status); }
  void Check(cudaError_t error, const char* doing) { Check(ToStatus(error, doing)); }

  const GraphCounts& graph_counts() const { return graph_counts_; }

  // Returns where the values will be on the device, from the next Submit until the one after.
  template <typename T>
  const T* Stage(std::span<const T> values) {
    return static_cast<const T*>(StageBytes(std::as_bytes(values)));
  }

  void Launch(const KernelLaunch& launch);
  // Counts launches and submits. While it stays the same, the last launch can be replaced.
  int64_t changes() const { return changes_; }
  void ReplaceLast(const KernelLaunch& launch) { Boarding().launches.back() = launch; }
  // The kernels before the next Submit are brief, and so are worth a graph.
  void WantGraph() { wants_graph_ = options_.graphs; }

  // `to` gets what is at `from` after the next Submit's launches, once they are waited for.
  void Fetch(const void* from, std::span<std::byte> to);

  // As a Backend's.
  Ticket Submit();
  Status Wait(Ticket ticket);
  void Flush() { Wait(Submit()).IgnoreError(); }

 private:
  static constexpr int kFlights = 2;

  // Each flight has its own part of the host's side. They share the device's, since the stream
  // orders their uploads, and so a graph's addresses serve both.
  struct Staging {
    Buffer host;    // pinned
    Buffer device;  // null on a full card, whose kernels read the host's side
    size_t size = 0;
    size_t used = 0;
  };
  struct Room {
    std::byte* host = nullptr;
    const std::byte* device = nullptr;
  };
  struct Fetched {
    const void* from;
    std::byte* pinned;
    std::span<std::byte> to;
  };
  struct Flight {
    cudaEvent_t finished = nullptr;
    std::vector<KernelLaunch> launches;
    std::vector<Fetched> fetched;
    std::shared_ptr<Graph> graph;
  };

  Queue(std::shared_ptr<Stream> stream, const DeviceOptions& options);
  const void* StageBytes(std::span<const std::byte> bytes);
  Room TakeRoom(size_t bytes);
  std::byte* HostSide(const Staging& staging) const;
  Status AddStaging(size_t size);
  void KeepOneStaging();
  // The flight that the next Submit starts.
  Flight& Boarding();
  std::shared_ptr<Graph> GraphOf(const std::vector<KernelLaunch>& launches);
  void NoteGraphFailure();
  std::shared_ptr<Graph> Replay(const std::vector<KernelLaunch>& launches);

  const DeviceOptions options_;
  const std::shared_ptr<Stream> owner_;  // of stream_
  GraphCache& graphs_;
  cudaStream_t stream_ = nullptr;
  Status status_;
  // More than one only during a step that outgrew the first.
  std::vector<Staging> staging_;
  std::array<Flight, kFlights> flights_;
  uint64_t submitted_ = 0;
  uint64_t landed_ = 0;
  int64_t changes_ = 0;
  bool wants_graph_ = false;
  int repeats_ = 0;  // of the list in a spare graph, running
  // After a failure, so many lists go without a new graph. Each further one doubles that.
  int64_t pause_ = 0;
  int64_t next_pause_ = 1;
  GraphCounts graph_counts_;
};

}  // namespace ropewalk::kernels::cuda
