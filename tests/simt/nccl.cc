// Stands in for NCCL. One thread that drives several GPUs must queue one matching call for every
// rank inside a group; anything else, which would hang the real library, is refused.
#include <algorithm>
#include <cstring>
#include <deque>
#include <set>
#include <utility>
#include <vector>

#include "kernels/cuda/tensor/libraries.h"
#include "kernels/numeric/half.h"
#include "tests/simt/memory.h"
#include "tests/simt/simulator.h"

struct ncclComm {
  int clique, rank, ranks, device;
};

namespace ropewalk::kernels::cuda::tensors {
namespace {

struct Request {
  size_t count;
  ncclDataType_t type;
  int operation;  // -1 gathers
  int clique;
  bool operator==(const Request&) const = default;
};

struct Queued {
  Request request;
  const void* from;
  void* to;
  ncclComm_t communicator;
  cudaStream_t stream;
};

thread_local bool in_group = false;
thread_local std::vector<Queued> group;

size_t SizeOf(ncclDataType_t type) {
  constexpr size_t kSizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
  return kSizes[type];
}

template <typename T>
T Combine(T a, T b, int operation) {
  if (operation == ncclMin || operation == ncclMax)
    return (a < b) == (operation == ncclMin) ? a : b;
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (operation == ncclSum)
    return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
  return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
}

void Accumulate(const Request& request, const void* from, void* to) {
  const auto each = [&]<typename T>(T (*combine)(T, T, int)) {
    for (size_t i = 0; i < request.count; ++i) {
      T& total = static_cast<T*>(to)[i];
      total = combine(total, static_cast<const T*>(from)[i], request.operation);
    }
  };
  switch (request.type) {
    case ncclInt8:
      return each(Combine<int8_t>);
    case ncclUint8:
      return each(Combine<uint8_t>);
    case ncclInt32:
      return each(Combine<int32_t>);
    case ncclUint32:
      return each(Combine<uint32_t>);
    case ncclInt64:
      return each(Combine<int64_t>);
    case ncclUint64:
      return each(Combine<uint64_t>);
    case ncclFloat32:
      return each(Combine<float>);
    case ncclFloat64:
      return each(Combine<double>);
    case ncclFloat16:
      return each(+[](uint16_t a, uint16_t b, int operation) {
        return FloatToHalf(Combine(HalfToFloat(a), HalfToFloat(b), operation));
      });
    case ncclBfloat16:
      return each(+[](uint16_t a, uint16_t b, int operation) {
        return FloatToBFloat(Combine(BFloatToFloat(a), BFloatToFloat(b), operation));
      });
  }
}

ncclResult_t InitAll(ncclComm_t* communicators, int count, const int* devices) {
  static std::deque<ncclComm> made;
  int present = 0;
  cudaGetDeviceCount(&present);
  const std::set<int> distinct(devices, devices + count);
  if (count < 1 || std::ssize(distinct) != count || *distinct.begin() < 0 ||
      *distinct.rbegin() >= present) {
    return ncclInvalidArgument;
  }
  const auto clique = static_cast<int>(made.size());
  for (int rank = 0; rank < count; ++rank)
    communicators[rank] = &made.emplace_back(ncclComm{clique, rank, count, devices[rank]});
  return ncclSuccess;
}

ncclResult_t Queue(const void* from, void* to, size_t count, ncclDataType_t type, int operation,
                   ncclComm_t communicator, cudaStream_t stream) {
  if (!in_group) return ncclInvalidUsage;
  const size_t bytes = count * SizeOf(type);
  if (simt::DeviceOf(from, bytes) != communicator->device ||
      simt::DeviceOf(to, operation < 0 ? bytes * communicator->ranks : bytes) !=
          communicator->device) {
    return ncclInvalidArgument;
  }
  group.push_back({{count, type, operation, communicator->clique}, from, to, communicator, stream});
  return ncclSuccess;
}

ncclResult_t GroupEnd() {
  std::vector<Queued> calls = std::exchange(group, {});
  if (!std::exchange(in_group, false)) return ncclInvalidUsage;
  std::ranges::sort(calls, {}, [](const Queued& call) { return call.communicator->rank; });
  std::set<cudaStream_t> streams;
  for (int rank = 0; rank < std::ssize(calls); ++rank) {
    const Queued& call = calls[rank];
    if (call.request != calls[0].request || call.communicator->rank != rank ||
        call.communicator->ranks != std::ssize(calls) || !streams.insert(call.stream).second) {
      return ncclInvalidUsage;
    }
  }
  // Simulated streams cannot wait for one another, so the inputs are made ready now.
  for (const Queued& call : calls) cudaStreamSynchronize(call.stream);
  for (const Queued& call : calls) {
    simt::Enqueue(call.stream, [calls, call] {
      const size_t bytes = call.request.count * SizeOf(call.request.type);
      for (size_t rank = 0; rank < calls.size(); ++rank) {
        if (call.request.operation < 0 || rank == 0) {
          std::memcpy(static_cast<std::byte*>(call.to) + rank * bytes, calls[rank].from, bytes);
        } else {
          Accumulate(call.request, calls[rank].from, call.to);
        }
      }
      return std::string();
    });
  }
  return ncclSuccess;
}

}  // namespace

StatusOr<NcclFunctions> LoadNccl() {
  return NcclFunctions{
      .init_all = InitAll,
      .group_start = [] { return std::exchange(in_group, true) ? ncclInvalidUsage : ncclSuccess; },
      .group_end = GroupEnd,
      .all_reduce =
          [](const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t operation,
             ncclComm_t communicator, cudaStream_t stream) {
            return Queue(from, to, count, type, operation, communicator, stream);
          },
      .all_gather =
          [](const void* from, void* to, size_t count, ncclDataType_t type, ncclComm_t communicator,
             cudaStream_t stream) {
            return Queue(from, to, count, type, -1, communicator, stream);
          }};
}

}  // namespace ropewalk::kernels::cuda::tensors
