#include "kernels/device.h"

#include <algorithm>
#include <utility>

#include "base/shares.h"
#include "kernels/backend.h"
#include "kernels/thread_pool.h"

namespace ropewalk::kernels {
namespace {

constexpr int64_t kMostLentValues = 16 << 20;

}  // namespace

Device::Device(DeviceInfo info, DeviceOptions options)
    : info_(std::move(info)),
      options_(std::move(options)),
      name_(fmt::format("{}:{}", is_gpu() ? "cuda" : "cpu", index())),
      quota_(std::make_shared<Shares>(options_.quota_bytes > 0 ? options_.quota_bytes
                                                               : info_.memory_bytes / 2)) {}

Device::~Device() = default;

Status Device::RequireChecked(std::string_view op) const {
  return options_.check ? options_.check(*this, op) : OkStatus();
}

StatusOr<Buffer> Device::Allocate(int64_t bytes) {
  if (bytes == 0) return Buffer();
  RW_RETURN_IF_ERROR(RequireChecked(kBasicOps));
  RW_ASSIGN_OR_RETURN(std::shared_ptr<void> charge, Reserve(bytes));
  RW_ASSIGN_OR_RETURN(Buffer memory, AllocateBrief(bytes));
  // The memory goes first, so that no more is ever held than is counted.
  const auto held = std::make_shared<std::pair<std::shared_ptr<void>, Buffer>>(std::move(charge),
                                                                               std::move(memory));
  return Buffer(held, held->second.get());
}

StatusOr<std::shared_ptr<void>> Device::Reserve(int64_t bytes) {
  std::string payer(options_.payer());
  if (!quota_->Take(payer, bytes)) return NoRoom(bytes, "a tensor");
  return std::shared_ptr<void>(quota_.get(), [quota = quota_, payer = std::move(payer),
                                              bytes](void*) { quota->GiveBack(payer, bytes); });
}

int64_t Device::quota_bytes() const { return quota_->limit(); }
int64_t Device::held_bytes() const { return quota_->held(); }
int64_t Device::room_bytes() const { return quota_->RoomFor(options_.payer()); }

Status Device::NoRoom(int64_t bytes, std::string_view what) const {
  return ResourceExhausted(
      "{} needs {} bytes on {}, which holds {} of its quota of {}{}; free tensors or raise "
      "--tensor-memory",
      what, bytes, name_, held_bytes(), quota_bytes(), ShareNote(options_.payer()));
}

Status Device::Collect(tensor::Collective /*kind*/, tensor::Type /*type*/, int64_t /*count*/,
                       std::span<const Member> /*members*/) {
  return Unavailable("{} has no collectives", name_);
}

Status Device::ReadGroups(const Matrix& matrix, int first, int end, int read_rows, int group,
                          const RowReader& read, const Slices& slices,
                          absl::FunctionRef<void(const std::byte*, int, int)> pack) {
  const int64_t row_bytes = RowBytes(matrix.type, matrix.columns);
  std::mutex mutex;
  Status failure;
  const auto read_and_pack = [&](int64_t begin, int64_t stop) {
    if (const std::lock_guard lock(mutex); !failure.ok()) return;
    const auto count = static_cast<int>(stop - begin);
    const size_t bytes = count * row_bytes;
    const auto stored = std::make_unique_for_overwrite<std::byte[]>(bytes);
    const Status status = read(first + begin, {stored.get(), bytes});
    for (int row = 0; row < count && status.ok(); row += group) {
      pack(&stored[row * row_bytes], static_cast<int>(first + begin + row),
           std::min(group, count - row));
    }
    const std::lock_guard lock(mutex);
    failure.Update(status);
  };
  RW_RETURN_IF_ERROR(
      slices.ForEach(end - first, static_cast<double>(row_bytes), read_and_pack, read_rows));
  return failure;
}

StatusOr<std::unique_ptr<Backend>> Device::OpenBackend(StatusOr<std::unique_ptr<Device>> device) {
  RW_RETURN_IF_ERROR(device.status());
  RW_ASSIGN_OR_RETURN(std::unique_ptr<Backend> backend, (*device)->MakeBackend());
  backend->kept_device_ = *std::move(device);
  return backend;
}

Status Device::WithBackend(int rows, int columns, absl::FunctionRef<void(Backend&)> use) {
  const std::lock_guard lock(lending_);
  if (lent_ == nullptr || rows > lent_rows_ || columns > lent_columns_) {
    // A backend gives its scratch back only when it closes.
    lent_.reset();
    lent_rows_ = std::max(lent_rows_, rows);
    lent_columns_ = std::max(lent_columns_, columns);
    if (int64_t{lent_rows_} * lent_columns_ > kMostLentValues) {
      lent_rows_ = rows;
      lent_columns_ = columns;
    }
    RW_ASSIGN_OR_RETURN(std::unique_ptr<Backend> backend, MakeBackend());
    RW_RETURN_IF_ERROR(backend->ReserveScratch(
        {.rows = lent_rows_, .matmul_columns = lent_columns_, .vocab_size = 1, .logit_rows = 1}));
    lent_ = std::move(backend);
  }
  use(*lent_);
  return lent_->EndStep();
}

StatusOr<Matrix> Backend::LoadMatrix(DType type, int rows, int columns, bool round_halves,
                                     const RowReader& read) {
  Matrix matrix = {type, rows, columns, {}, round_halves && IsHalf(type)};
  RW_ASSIGN_OR_RETURN(matrix.packed, Allocate(device_.PackedBytes(matrix)));
  // Reading may wait for a disk, which the models that are serving must not.
  ThreadPool readers(info().threads);
  RW_RETURN_IF_ERROR(device_.Pack(matrix, read, Slices(&readers), /*read_bytes=*/0));
  return matrix;
}

}  // namespace ropewalk::kernels
