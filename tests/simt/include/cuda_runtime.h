// Stands in for the CUDA runtime's header, so that the backend and its kernels compile as host C++.
// It has what the backend uses, under the real names; nvcc checks the same code against the real
// one.
#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <type_traits>
#include <utility>

// NOLINTBEGIN(bugprone-reserved-identifier)
#define CUDART_VERSION 13000
#define RW_SIMULATED_CUDA
#define __global__
#define __device__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct dim3 {
  explicit dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  unsigned x, y, z;
};

// Of the running thread. One kernel runs at a time.
inline dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace ropewalk::simt {
uint64_t ShuffleXor(unsigned mask, uint64_t bits, int distance);
}

void __syncthreads(int line = __builtin_LINE());

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(value));
  bits = ropewalk::simt::ShuffleXor(mask, bits, distance);
  std::memcpy(&value, &bits, sizeof(value));
  return value;
}

inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline int __float2int_rn(float value) { return static_cast<int>(std::lrintf(value)); }
inline int __clz(int bits) { return std::countl_zero(static_cast<unsigned>(bits)); }
inline unsigned atomicAdd(unsigned* to, unsigned value) { return std::exchange(*to, *to + value); }
inline unsigned atomicInc(unsigned* to, unsigned most) {
  return std::exchange(*to, *to >= most ? 0 : *to + 1);
}
inline void __threadfence() {}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned choices) {
  unsigned chosen = 0;
  for (int i = 0; i < 4; ++i) {
    const unsigned byte = choices >> (4 * i) & 7;
    chosen |= ((byte < 4 ? low : high) >> (byte % 4 * 8) & 0xFF) << (8 * i);
  }
  return chosen;
}
// NOLINTEND(bugprone-reserved-identifier)

enum cudaError_t {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorInsufficientDriver = 35,
  cudaErrorInvalidDeviceFunction = 98,
  cudaErrorNoDevice = 100,
  cudaErrorInvalidDevice = 101,
  cudaErrorLaunchFailure = 719,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost = 2 };
inline constexpr unsigned cudaStreamNonBlocking = 1;
inline constexpr unsigned cudaEventDefault = 0;
inline constexpr unsigned cudaEventDisableTiming = 2;

using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
using cudaGraph_t = struct CUgraph_st*;
using cudaGraphNode_t = struct CUgraphNode_st*;
using cudaGraphExec_t = struct CUgraphExec_st*;

struct cudaDeviceProp {
  char name[256];
  int major, minor;
  size_t totalGlobalMem;
};

struct cudaLaunchConfig_t {
  dim3 gridDim = dim3(), blockDim = dim3();
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

struct cudaKernelNodeParams {
  void* func;
  dim3 gridDim = dim3(), blockDim = dim3();
  unsigned sharedMemBytes;
  void** kernelParams;
  void** extra;
};

extern "C" {
const char* cudaGetErrorName(cudaError_t error);
const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaDriverGetVersion(int* version);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaDeviceSynchronize();

cudaError_t cudaMemGetInfo(size_t* free, size_t* total);
cudaError_t cudaMalloc(void** memory, size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaMallocAsync(void** memory, size_t bytes, cudaStream_t stream);
cudaError_t cudaFreeAsync(void* memory, cudaStream_t stream);
cudaError_t cudaMallocHost(void** memory, size_t bytes);
cudaError_t cudaFreeHost(void* memory);
cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);
cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                                size_t bytes, cudaStream_t stream);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end);

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned flags);
cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* dependencies, size_t dependency_count,
                                   const cudaKernelNodeParams* params);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long flags);
cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* params);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable);
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream);
}

namespace ropewalk::simt {
cudaError_t Launch(const cudaLaunchConfig_t& config, std::span<const std::byte> params,
                   std::function<void()> kernel);

// A graph's node has only its kernel's address. The real runtime knows each kernel's parameters
// from the program's image, and this one is told when a launch is made.
struct KernelType {
  size_t params_bytes;
  cudaError_t (*launch)(const cudaLaunchConfig_t& config, void* kernel, const void* params);
};
void RegisterKernel(void* kernel, KernelType type);
}  // namespace ropewalk::simt

template <typename Params>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Params),
                               Params params) {
#if __has_builtin(__builtin_clear_padding)
  // Leftover bytes must not be taken for a host pointer. GCC 12 clears the wrong bytes after a
  // long array of structs, so parameters with such an array must have no padding.
  if constexpr (!std::has_unique_object_representations_v<Params>) __builtin_clear_padding(&params);
  const auto bytes = std::as_bytes(std::span(&params, 1));
#else
  const std::span<const std::byte> bytes;
#endif
  return ropewalk::simt::Launch(*config, bytes, [kernel, params] { kernel(params); });
}

namespace ropewalk::simt {
template <typename Params>
void RegisterKernel(void (*kernel)(Params)) {
  const auto launch = [](const cudaLaunchConfig_t& config, void* kernel, const void* params) {
    return cudaLaunchKernelEx(&config, reinterpret_cast<void (*)(Params)>(kernel),
                              *static_cast<const Params*>(params));
  };
  RegisterKernel(reinterpret_cast<void*>(kernel), {sizeof(Params), launch});
}
}  // namespace ropewalk::simt
