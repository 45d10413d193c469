// Where one head of one sequence lies in the CPU's KV cache.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/simd/vectors.h"
#include "kernels/ops/attention.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {

template <DType kType>
class HeadPages {
 public:
  HeadPages(const KvView& kv, const StepSequence& sequence, KvSlot slot, int kv_head)
      : codes_(kv.pool + kv.layout.CodesOf(slot.layer, kv_head)),
        scales_(kv.pool + kv.layout.ScalesOf(slot.layer, kv_head)),
        table_(sequence.page_tables[slot.group]),
        kept_pages_(sequence.kept / kPageTokens),
        omitted_pages_(sequence.omitted_pages),
        page_bytes_(kv.layout.page_bytes()),
        last_page_((sequence.offset + sequence.tokens - 1) / kPageTokens),
        runs_(kv.layout.stored_head_dim() / 32) {}

  // `page` counts from the start of the sequence.
  HeadPage<kType> At(int page) const {
    const int entry = HWY_MAX(page - omitted_pages_, HWY_MIN(page, kept_pages_));
    const int64_t offset = table_[entry] * page_bytes_;
    return HeadPage<kType>::At(codes_ + offset, scales_ + offset, runs_);
  }
  // Only to prefetch, since the sequence may not hold that page.
  HeadPage<kType> Ahead(int page) const { return At(HWY_MIN(page, last_page_)); }

 private:
  std::byte* codes_;
  std::byte* scales_;
  const PageId* table_;
  int kept_pages_;
  int omitted_pages_;
  int64_t page_bytes_;
  int last_page_;
  int runs_;
};

// Calls body with the cache's type as a compile-time constant.
template <typename Body>
HWY_INLINE void WithKvType(DType type, const Body& body) {
  if (type == DType::kF32) return body(std::integral_constant<DType, DType::kF32>());
  if (type == DType::kQ8_0) return body(std::integral_constant<DType, DType::kQ8_0>());
  body(std::integral_constant<DType, DType::kF16>());
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
