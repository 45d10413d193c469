// Collects a step's launches and host data, and runs them together.
//
// Nothing reaches the device until Flush, which makes one upload, starts the kernels and makes one
// download. Since a step is then a list of values, a CUDA graph is replayed exactly when the list
// equals the one that it was built from. Models need not know about graphs, and a stale graph
// cannot be replayed.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cuda/common/errors.h"
#include "kernels/cuda/graphs.h"

namespace ropewalk::cuda {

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

  // Returns where the values will be on the device, from the next Flush until the one after.
  template <typename T>
  const T* Stage(std::span<const T> values) {
    return static_cast<const T*>(StageBytes(std::as_bytes(values)));
  }

  void Launch(const KernelLaunch& launch);
  // The launches before the next Flush are likely to recur, and so are worth a graph.
  void ExpectRepeats() { repeats_ = options_.graphs; }

  // Runs everything, copies `from` to the pinned memory `to`, and waits.
  void Flush(const void* from = nullptr, std::span<std::byte> to = {});

 private:
  struct Staging {
    Buffer host;    // pinned
    Buffer device;  // or the same, on a full card
    size_t size = 0;
    size_t used = 0;
  };

  Queue(std::shared_ptr<Stream> stream, const DeviceOptions& options);
  const void* StageBytes(std::span<const std::byte> bytes);
  Status AddStaging(size_t size);
  void KeepOneStaging();
  bool Replay();

  const DeviceOptions options_;
  const std::shared_ptr<Stream> owner_;  // of stream_
  GraphCache& graphs_;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t finished_ = nullptr;
  Status status_;
  // More than one only during a step that outgrew the first.
  std::vector<Staging> staging_;
  std::vector<KernelLaunch> launches_;
  bool repeats_ = false;
  std::vector<KernelLaunch> last_miss_;
  int64_t misses_ = 0;  // of that list, running
  GraphCounts graph_counts_;
};

// Host memory that copies need not wait for.
StatusOr<Buffer> AllocatePinned(size_t bytes);

}  // namespace ropewalk::cuda
