#include "runtime/tensor/context.h"

#include <algorithm>

#include "kernels/cpu/thread_pool.h"

namespace ropewalk::tensor {
namespace {

constexpr double kInlineNanos = 50e3;
constexpr double kPieceNanos = 125e3;
constexpr double kTurnNanos = 2e6;

}  // namespace

Status Context::Check() const {
  if (cancelled_ && cancelled_()) return Cancelled("the call was cancelled");
  if (deadline_ != Clock::time_point::max() && Clock::now() > deadline_) {
    return DeadlineExceeded("the call's deadline passed");
  }
  return OkStatus();
}

int Context::threads() const { return device_->pool() != nullptr ? device_->pool()->threads() : 1; }

Status Context::ParallelFor(int64_t count, double item_nanos,
                            absl::FunctionRef<void(int64_t, int64_t, int)> body) const {
  if (count <= 0) return OkStatus();
  if (static_cast<double>(count) * item_nanos < kInlineNanos) {
    body(0, count, 0);
    return OkStatus();
  }
  int64_t piece =
      std::clamp<int64_t>(kPieceNanos / item_nanos, 1, DivideUp<int64_t>(count, threads()));
  // So that threads share no cache line of a dense output.
  if (piece > 1024) piece = RoundUp<int64_t>(piece, 512);
  const int64_t pieces = DivideUp(count, piece);
  const int64_t turn = threads() * std::clamp<int64_t>(kTurnNanos / (piece * item_nanos), 1,
                                                       kTurnNanos / kPieceNanos);
  for (int64_t first = 0; first < pieces; first += turn) {
    RW_RETURN_IF_ERROR(Check());
    device_->pool()->ParallelFor(std::min(turn, pieces - first), [&](int index, int thread) {
      const int64_t begin = (first + index) * piece;
      body(begin, std::min(begin + piece, count), thread);
    });
  }
  return OkStatus();
}

}  // namespace ropewalk::tensor
