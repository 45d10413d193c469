#include "runtime/engine/token_masks.h"

#include <algorithm>
#include <utility>

#include "kernels/numeric/math.h"

namespace ropewalk::engine {
namespace {

constexpr int kMaskThreads = 4;

bool Allows(std::span<const uint32_t> mask, TokenId token) {
  return (mask[token / 32] >> token % 32 & 1) != 0;
}

}  // namespace

TokenMasks::TokenMasks(std::unique_ptr<TokenConstraint> constraint, int vocab_size)
    : vocab_size_(vocab_size),
      words_(DivideUp(vocab_size, 32)),
      constraint_(std::move(constraint)) {}

bool TokenMasks::busy() const {
  const std::lock_guard lock(mutex_);
  return busy_;
}

void TokenMasks::Prepare(std::span<const TokenId> drafts, bool looks_ahead) {
  const std::lock_guard lock(mutex_);
  looks_ahead_ = looks_ahead;
  outputs_ = std::exchange(unsent_, {});
  drafts_.assign(drafts.begin(), drafts.end());
  masks_.resize(words_ * (1 + drafts.size()));
  forced_.assign(1 + drafts.size(), {});
  progress_ = {};
  started_ = busy_ = true;
  abandoned_ = false;
}

TokenMasks::Progress TokenMasks::Collect(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  abandoned_ = !finished_.wait_until(lock, deadline, [&] { return !busy_; });
  return progress_;
}

std::vector<TokenId> TokenMasks::ForcedAfter(int depth, TokenId token) const {
  const std::vector<TokenId>& forced = forced_[depth];
  if (forced.empty() || forced[0] != token) return {};
  return {forced.begin() + 1, forced.end()};
}

bool TokenMasks::Run() {
  Status status = FillAll();
  const std::lock_guard lock(mutex_);
  progress_.complete = status.ok() && progress_.masks == 0;
  progress_.status = std::move(status);
  busy_ = false;
  finished_.notify_one();
  return abandoned_;
}

Status TokenMasks::Fill(TokenConstraint& constraint, int depth) {
  const std::span<uint32_t> mask = Mask(depth);
  std::ranges::fill(mask, 0);
  RW_RETURN_IF_ERROR(constraint.FillMask(mask));
  if (looks_ahead_) forced_[depth] = constraint.ForcedTokens();
  mask.back() &= ~uint32_t{0} >> (words_ * 32 - vocab_size_);
  if (std::ranges::any_of(mask, [](uint32_t word) { return word != 0; })) return OkStatus();
  return FailedPrecondition("no token of this model can continue the output in the format asked");
}

Status TokenMasks::FillAll() {
  for (const TokenId token : outputs_) RW_RETURN_IF_ERROR(constraint_->Accept(token));
  if (constraint_->IsComplete()) return OkStatus();
  RW_RETURN_IF_ERROR(Fill(*constraint_, 0));
  // Whatever stops the copy is met again, and reported, if the output really goes that way.
  std::unique_ptr<TokenConstraint> copy;
  for (int depth = 0; Deliver() && depth < std::ssize(drafts_); ++depth) {
    if (!Allows(Mask(depth), drafts_[depth])) break;
    if (copy == nullptr) copy = constraint_->Clone();
    if (!copy->Accept(drafts_[depth]).ok() || copy->IsComplete()) break;
    if (!Fill(*copy, depth + 1).ok()) break;
  }
  return OkStatus();
}

bool TokenMasks::Deliver() {
  const std::lock_guard lock(mutex_);
  ++progress_.masks;
  return !abandoned_;
}

void MaskWorkers::Post(std::string_view tenant, std::shared_ptr<TokenMasks> job) {
  if (!pool_) pool_.emplace("rw-masks", kMaskThreads);
  pool_->Post(tenant, [&engine = engine_, job = std::move(job)] {
    if (job->Run()) engine.Ring();
  });
}

}  // namespace ropewalk::engine
