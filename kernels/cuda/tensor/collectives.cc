#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "kernels/cuda/tensor/routines.h"

namespace ropewalk::kernels::cuda::tensors {

using tensor::Collective;
using tensor::Type;

#if defined(ROPEWALK_HAS_NCCL)

namespace {

Status Checked(ncclResult_t result, const char* doing) {
  return LibraryStatus("NCCL", result, doing);
}

std::optional<ncclDataType_t> ReducedAs(Collective kind, Type type) {
  // NCCL does not promise that a NaN wins.
  if (!tensor::IsInteger(type) && (kind == Collective::kMin || kind == Collective::kMax)) return {};
  if (tensor::IsComplex(type) && kind != Collective::kSum) return {};
  switch (tensor::IsComplex(type) ? tensor::ToReal(type) : type) {
    case Type::kU8:
      return ncclUint8;
    case Type::kU32:
      return ncclUint32;
    case Type::kU64:
      return ncclUint64;
    case Type::kS8:
      return ncclInt8;
    case Type::kS32:
      return ncclInt32;
    case Type::kS64:
      return ncclInt64;
    case Type::kBF16:
      return ncclBfloat16;
    case Type::kF16:
      return ncclFloat16;
    case Type::kF32:
      return ncclFloat32;
    case Type::kF64:
      return ncclFloat64;
    default:
      return {};
  }
}

ncclRedOp_t OperationOf(Collective kind) {
  if (kind == Collective::kSum) return ncclSum;
  if (kind == Collective::kProduct) return ncclProd;
  return kind == Collective::kMin ? ncclMin : ncclMax;
}

}  // namespace

Status Collect(Collective kind, Type type, int64_t count, std::span<const Rank> ranks) {
  const bool gather = kind == Collective::kGather;
  const std::optional<ncclDataType_t> element = gather ? ncclUint8 : ReducedAs(kind, type);
  if (!element) return Unavailable("NCCL has no such reduction for this type");
  count *= gather ? tensor::SizeOf(type) : tensor::IsComplex(type) ? 2 : 1;
  static const StatusOr<NcclFunctions> nccl = LoadNccl();
  RW_RETURN_IF_ERROR(nccl.status());

  // Collectives must reach every stream in one order, or they deadlock. Communicators take seconds
  // to make, and so are kept for good.
  static std::mutex mutex;
  static auto& made = *new std::map<std::vector<int>, std::vector<ncclComm_t>>;
  const std::lock_guard lock(mutex);
  std::vector<int> devices;
  for (const Rank& rank : ranks) devices.push_back(rank.device);
  std::vector<ncclComm_t>& communicators = made[devices];
  if (communicators.empty()) {
    std::vector<ncclComm_t> fresh(devices.size());
    const ncclResult_t result =
        nccl->init_all(fresh.data(), static_cast<int>(devices.size()), devices.data());
    if (result != ncclSuccess) {
      return Unavailable("NCCL cannot link these GPUs: status {}", static_cast<int>(result));
    }
    communicators = std::move(fresh);
  }

  RW_RETURN_IF_ERROR(Checked(nccl->group_start(), "start a group"));
  Status status;
  for (size_t i = 0; i < ranks.size(); ++i) {
    const Rank& rank = ranks[i];
    status.Update(Checked(
        gather
            ? nccl->all_gather(rank.from, rank.to, count, *element, communicators[i], rank.stream)
            : nccl->all_reduce(rank.from, rank.to, count, *element, OperationOf(kind),
                               communicators[i], rank.stream),
        "queue a collective"));
  }
  status.Update(Checked(nccl->group_end(), "start a collective"));
  return status;
}

#else

Status Collect(Collective /*kind*/, Type /*type*/, int64_t /*count*/,
               std::span<const Rank> /*ranks*/) {
  return Unavailable("this build has no NCCL");
}

#endif

}  // namespace ropewalk::kernels::cuda::tensors
