// Stands in for the CUDA runtime. A stream runs its work only when something waits for it, so code
// that reads a result early, or reuses a pinned buffer early, gets the wrong data.
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "tests/simt/executor.h"
#include "tests/simt/memory.h"
#include "tests/simt/simulator.h"

using Work = std::function<std::string()>;

struct CUgraph_st {
  std::vector<Work> work;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  std::deque<Work> pending;
  size_t finished = 0;
  std::optional<CUgraph_st> capture;
  int device = 0;
};
struct CUevent_st {
  cudaStream_t stream = nullptr;
  size_t position = 0;
};

namespace ropewalk::simt {
namespace {

struct Device {
  std::recursive_mutex mutex;
  CUstream_st default_stream;
  std::set<cudaStream_t> streams = {&default_stream};
  std::map<const std::byte*, size_t> pinned;
  size_t memory_bytes = size_t{1} << 30;
  int count = 1;
  unsigned seed = 1;
  int64_t kernels_until_fault = -1;
  std::string sticky_error;
  std::string last_refusal;
  Counters counters;
} device;

thread_local int current_device = 0;

// Runs the body under the lock, unless an error has stuck.
template <typename Body>
cudaError_t Call(const Body& body) {
  const std::lock_guard lock(device.mutex);
  return device.sticky_error.empty() ? body() : cudaErrorLaunchFailure;
}

cudaError_t Refuse(cudaError_t error, std::string reason) {
  device.last_refusal = std::move(reason);
  return error;
}

CUstream_st& StreamOf(cudaStream_t stream) {
  return stream != nullptr ? *stream : device.default_stream;
}

bool Capturing() {
  return std::ranges::any_of(device.streams,
                             [](cudaStream_t stream) { return stream->capture.has_value(); });
}

cudaError_t RunUntil(CUstream_st& stream, size_t position = SIZE_MAX) {
  if (stream.capture) return Refuse(cudaErrorStreamCaptureUnsupported, "a wait during a capture");
  if (!stream.pending.empty()) {
    const DeviceAccess access;
    for (; !stream.pending.empty() && stream.finished < position; ++stream.finished) {
      if (device.sticky_error.empty()) device.sticky_error = stream.pending.front()();
      stream.pending.pop_front();
    }
  }
  return device.sticky_error.empty() ? cudaSuccess : cudaErrorLaunchFailure;
}

bool IsPinned(const void* address, size_t bytes) {
  const auto* first = static_cast<const std::byte*>(address);
  return std::ranges::any_of(device.pinned, [&](const auto& entry) {
    return first >= entry.first && first + bytes <= entry.first + entry.second;
  });
}

}  // namespace

Counters ReadCounters() {
  const std::lock_guard lock(device.mutex);
  return device.counters;
}

void Reset(unsigned seed, size_t memory_bytes) {
  const std::lock_guard lock(device.mutex);
  device.seed = seed;
  device.memory_bytes = memory_bytes;
  device.sticky_error.clear();
  device.counters = {};
}

void SetDeviceCount(int count) {
  const std::lock_guard lock(device.mutex);
  device.count = count;
}

void InjectFault(int kernels) {
  const std::lock_guard lock(device.mutex);
  device.kernels_until_fault = kernels;
}

cudaError_t Enqueue(cudaStream_t stream, Work work) {
  return Call([&] {
    CUstream_st& queue = StreamOf(stream);
    queue.capture ? queue.capture->work.push_back(std::move(work))
                  : queue.pending.push_back(std::move(work));
    return cudaSuccess;
  });
}

cudaError_t Launch(const cudaLaunchConfig_t& config, std::span<const std::byte> params,
                   std::function<void()> kernel) {
  const std::lock_guard lock(device.mutex);
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  if (grid.x - 1 >= 0x7FFFFFFF || grid.y - 1 >= 65535 || grid.z - 1 >= 65535 ||
      block.x - 1 >= 1024) {
    return Refuse(cudaErrorInvalidConfiguration, "the grid or the block is out of range");
  }
  if (block.x % kWarpSize != 0 || block.y * block.z != 1) {
    return Refuse(cudaErrorInvalidConfiguration,
                  "only blocks of whole warps in one dimension are simulated");
  }
  if (config.dynamicSmemBytes > kMaxSharedBytes) {
    return Refuse(cudaErrorInvalidValue, "over 48 KiB of shared memory");
  }
  if (config.stream != nullptr && config.stream->device != current_device) {
    return Refuse(cudaErrorInvalidValue, "the stream is not the current device's");
  }
  for (size_t offset = 0; offset + sizeof(void*) <= params.size(); offset += sizeof(void*)) {
    const void* word = nullptr;
    std::memcpy(static_cast<void*>(&word), &params[offset], sizeof(word));
    // Lower values are pairs of small integers, though a sanitizer may have mapped them.
    if (reinterpret_cast<uintptr_t>(word) >> 46 == 0) continue;
    if (const int owner = DeviceOf(word, 1); owner >= 0 && owner != current_device) {
      return Refuse(cudaErrorInvalidValue,
                    fmt::format("another device's pointer at byte {} of the parameters", offset));
    }
    if (IsHostMemory(word)) {
      return Refuse(cudaErrorInvalidValue,
                    fmt::format("a host pointer at byte {} of the parameters", offset));
    }
  }
  return Enqueue(config.stream, [config, kernel = std::move(kernel)]() -> std::string {
    ++device.counters.kernels;
    if (device.kernels_until_fault-- == 0) return "an injected fault";
    return RunGrid(config, kernel, device.seed++ * 2654435761U);
  });
}

}  // namespace ropewalk::simt

namespace simt = ropewalk::simt;
using simt::Call;
using simt::device;
using simt::Refuse;

const char* cudaGetErrorName(cudaError_t) { return "simulated"; }

const char* cudaGetErrorString(cudaError_t error) {
  return (error == cudaErrorLaunchFailure ? device.sticky_error : device.last_refusal).c_str();
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  const std::lock_guard lock(device.mutex);
  *count = device.count;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int index) {
  const std::lock_guard lock(device.mutex);
  *properties = {"SIMT executor", 8, 0, device.memory_bytes};
  return index >= 0 && index < device.count ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaSetDevice(int index) {
  const std::lock_guard lock(device.mutex);
  if (index < 0 || index >= device.count) return cudaErrorInvalidDevice;
  simt::current_device = index;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* index) {
  *index = simt::current_device;
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  const std::lock_guard lock(device.mutex);
  cudaError_t error = cudaSuccess;
  for (cudaStream_t stream : device.streams) error = std::max(error, simt::RunUntil(*stream));
  return error;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return Call([&] {
    *total = device.memory_bytes;
    *free = *total - simt::DeviceBytesInUse(simt::current_device);
    return cudaSuccess;
  });
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  return Call([&] {
    if (simt::Capturing())
      return Refuse(cudaErrorStreamCaptureUnsupported, "an allocation during a capture");
    ++device.counters.allocations;
    const bool fits = simt::DeviceBytesInUse(simt::current_device) + bytes <= device.memory_bytes;
    *memory = fits ? simt::AllocateDeviceMemory(bytes, simt::current_device) : nullptr;
    return *memory != nullptr ? cudaSuccess : Refuse(cudaErrorMemoryAllocation, "out of memory");
  });
}

cudaError_t cudaFree(void* memory) {
  const std::lock_guard lock(device.mutex);
  const cudaError_t error = cudaDeviceSynchronize();
  return memory == nullptr || simt::FreeDeviceMemory(memory) ? error : cudaErrorInvalidValue;
}

cudaError_t cudaMallocAsync(void** memory, size_t bytes, cudaStream_t) {
  return cudaMalloc(memory, bytes);
}

cudaError_t cudaFreeAsync(void* memory, cudaStream_t stream) {
  return simt::Enqueue(stream, [memory] {
    return std::string(simt::FreeDeviceMemory(memory) ? "" : "a free of what was not allocated");
  });
}

cudaError_t cudaMallocHost(void** memory, size_t bytes) {
  return Call([&] {
    ++device.counters.allocations;
    *memory = std::memset(std::malloc(bytes), simt::kPoison, bytes);
    device.pinned[static_cast<std::byte*>(*memory)] = bytes;
    return cudaSuccess;
  });
}

cudaError_t cudaFreeHost(void* memory) {
  const std::lock_guard lock(device.mutex);
  const cudaError_t error = cudaDeviceSynchronize();
  device.pinned.erase(static_cast<std::byte*>(memory));
  std::free(memory);
  return error;
}

cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t stream) {
  return Call([&] {
    if (!simt::IsDeviceMemory(memory, bytes))
      return Refuse(cudaErrorInvalidValue, "not device memory");
    return simt::Enqueue(stream, [=] { return std::memset(memory, value, bytes), std::string(); });
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return Call([&] {
    const bool upload = kind == cudaMemcpyHostToDevice;
    const void* host = upload ? from : to;
    if (!simt::IsDeviceMemory(upload ? to : from, bytes) || !simt::IsHostMemory(host)) {
      return Refuse(cudaErrorInvalidValue, "a copy's pointers do not fit its direction and size");
    }
    simt::Counters& counters = device.counters;
    ++(!simt::IsPinned(host, bytes) ? counters.pageable_copies
       : upload                     ? counters.pinned_uploads
                                    : counters.downloads);
    return simt::Enqueue(stream, [=] { return std::memcpy(to, from, bytes), std::string(); });
  });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                                size_t bytes, cudaStream_t stream) {
  return Call([&] {
    if (simt::DeviceOf(to, bytes) != to_device || simt::DeviceOf(from, bytes) != from_device) {
      return Refuse(cudaErrorInvalidValue, "a copy's pointers do not fit its devices and size");
    }
    return simt::Enqueue(stream, [=] { return std::memcpy(to, from, bytes), std::string(); });
  });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  const cudaError_t error = cudaMemcpyAsync(to, from, bytes, kind, nullptr);
  return error != cudaSuccess ? error : cudaStreamSynchronize(nullptr);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return Call([&] {
    device.streams.insert(*stream = new CUstream_st{.device = simt::current_device});
    return cudaSuccess;
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const std::lock_guard lock(device.mutex);
  const cudaError_t error = simt::RunUntil(*stream);
  device.streams.erase(stream);
  delete stream;
  return error;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return Call([&] { return simt::RunUntil(simt::StreamOf(stream)); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Call([&] {
    *event = {stream, simt::StreamOf(stream).finished + simt::StreamOf(stream).pending.size()};
    return cudaSuccess;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Call([&] { return simt::RunUntil(simt::StreamOf(event->stream), event->position); });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return Call([&] {
    if (stream == nullptr || stream->capture) {
      return Refuse(cudaErrorStreamCaptureUnsupported, "this stream cannot begin a capture");
    }
    stream->capture.emplace();
    return cudaSuccess;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const std::lock_guard lock(device.mutex);
  if (!stream->capture) return Refuse(cudaErrorInvalidValue, "no capture has begun");
  *graph = new CUgraph_st(*std::exchange(stream->capture, std::nullopt));
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long) {
  *executable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return Call([&] {
    ++device.counters.graph_launches;
    for (const Work& work : executable->work) simt::Enqueue(stream, work);
    return cudaSuccess;
  });
}
