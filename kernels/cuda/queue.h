// Collects a step's launches and host data, and runs them together.
//
// Nothing reaches the device until Flush, which makes one upload, starts the kernels and makes one
// download. Since a step is then a list of values, a CUDA graph is replayed exactly when the list
// equals the one that it was captured from. Models need not know about graphs, and a stale graph
// cannot be replayed.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "base/status.h"
#include "kernels/cuda/launch.h"

namespace ropewalk::cuda {

// Out of memory is ResourceExhausted, and anything else Internal.
Status ToStatus(cudaError_t error, const char* doing);

// The first error sticks, and nothing runs after it.
class Queue {
 public:
  static StatusOr<std::shared_ptr<Queue>> Open(int device);
  ~Queue();

  // Makes the device current on this thread.
  Status Bind() const;
  cudaStream_t stream() const { return stream_; }
  const Status& status() const { return status_; }
  void Check(cudaError_t error, const char* doing) { status_.Update(ToStatus(error, doing)); }

  // Returns where the values will be on the device, from the next Flush until the one after.
  template <typename T>
  const T* Stage(std::span<const T> values) {
    return static_cast<const T*>(StageBytes(std::as_bytes(values)));
  }

  void Launch(const KernelLaunch& launch);
  // The launches before the next Flush are likely to recur, and so are worth a graph.
  void ExpectRepeats() { repeats_ = true; }

  // Runs everything, copies `from` to the pinned memory `to`, and waits.
  void Flush(const void* from = nullptr, std::span<std::byte> to = {});

 private:
  struct Staging {
    std::byte* host = nullptr;
    std::byte* device = nullptr;
    size_t size = 0;
    size_t used = 0;
  };
  struct Graph {
    std::vector<KernelLaunch> launches;
    cudaGraphExec_t executable = nullptr;
  };

  explicit Queue(int device) : device_(device) {}
  const void* StageBytes(std::span<const std::byte> bytes);
  void AddStaging(size_t size);
  void FreeStaging(size_t keep);
  void StartEach();
  cudaGraphExec_t FindOrCaptureGraph();

  int device_;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t finished_ = nullptr;
  Status status_;
  // More than one only during a step that outgrew the first.
  std::vector<Staging> staging_;
  std::vector<KernelLaunch> launches_;
  bool repeats_ = false;
  std::vector<KernelLaunch> last_miss_;
  std::list<Graph> graphs_;  // most recently used first
};

}  // namespace ropewalk::cuda
