// Stands in for the CUDA runtime. A stream runs its work only when something waits for it, so code
// that reads a result early, or reuses a pinned buffer early, gets the wrong data.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "tests/simt/executor.h"
#include "tests/simt/memory.h"
#include "tests/simt/simulator.h"

using Work = std::function<std::string()>;

struct CUstream_st {
  std::deque<Work> pending;
  size_t finished = 0;
  int device = 0;
};
struct CUevent_st {
  cudaStream_t stream = nullptr;
  size_t position = 0;
  std::shared_ptr<std::chrono::steady_clock::time_point> reached;
};

namespace ropewalk::simt {
namespace {

size_t FirstMemoryBytes() {
  const char* bytes = std::getenv("SIMT_MEMORY");
  return bytes != nullptr ? std::stoull(bytes) : size_t{1} << 30;
}

struct Device {
  std::recursive_mutex mutex;
  CUstream_st default_stream;
  std::set<cudaStream_t> streams = {&default_stream};
  std::map<const std::byte*, size_t> pinned;
  size_t memory_bytes = FirstMemoryBytes();
  int count = 1;
  unsigned seed = 1;
  std::function<bool()> faults;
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

cudaError_t RunUntil(CUstream_st& stream, size_t position = SIZE_MAX) {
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
  device.faults = nullptr;
  device.counters = {};
}

void SetDeviceCount(int count) {
  const std::lock_guard lock(device.mutex);
  device.count = count;
}

void InjectFault(int kernels) {
  FaultWhen([kernels]() mutable { return kernels-- == 0; });
}

void FaultWhen(std::function<bool()> condition) {
  const std::lock_guard lock(device.mutex);
  device.faults = std::move(condition);
}

void CountGraphLaunch() {
  const std::lock_guard lock(device.mutex);
  ++device.counters.graph_launches;
}

cudaError_t AllocateForDriver(void** memory, size_t bytes) {
  return Call([&] {
    const bool fits = DeviceBytesInUse(current_device) + bytes <= device.memory_bytes;
    *memory = fits ? AllocateDeviceMemory(bytes, current_device) : nullptr;
    return *memory != nullptr ? cudaSuccess : Refuse(cudaErrorMemoryAllocation, "out of memory");
  });
}

cudaError_t Enqueue(cudaStream_t stream, Work work) {
  return Call([&] {
    StreamOf(stream).pending.push_back(std::move(work));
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
    if (IsHostMemory(word) && !IsPinned(word, 1)) {
      return Refuse(cudaErrorInvalidValue,
                    fmt::format("a host pointer at byte {} of the parameters", offset));
    }
  }
  return Enqueue(config.stream, [config, kernel = std::move(kernel)]() -> std::string {
    ++device.counters.kernels;
    if (device.faults && device.faults()) return "an injected fault";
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
  const std::lock_guard lock(device.mutex);
  ++device.counters.allocations;
  return simt::AllocateForDriver(memory, bytes);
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

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st;
  if ((flags & cudaEventDisableTiming) == 0) {
    (*event)->reached = std::make_shared<std::chrono::steady_clock::time_point>();
  }
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Call([&] {
    CUstream_st& queue = simt::StreamOf(stream);
    if (event->reached != nullptr) {
      queue.pending.emplace_back([reached = event->reached] {
        return *reached = std::chrono::steady_clock::now(), std::string();
      });
    }
    event->stream = stream;
    event->position = queue.finished + queue.pending.size();
    return cudaSuccess;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Call([&] { return simt::RunUntil(simt::StreamOf(event->stream), event->position); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return Call([&] {
    for (cudaEvent_t event : {start, end}) {
      if (event->reached == nullptr || simt::StreamOf(event->stream).finished < event->position) {
        return Refuse(cudaErrorInvalidValue, "an event has no timing, or has not been reached");
      }
    }
    *milliseconds =
        std::chrono::duration<float, std::milli>(*end->reached - *start->reached).count();
    return cudaSuccess;
  });
}
