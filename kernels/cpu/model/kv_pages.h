// Where one head of one sequence lies in the CPU's KV cache.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/simd/vectors.h"
#include "kernels/ops/step.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {

// A page's keys are [dimension][slot] and its values [slot][dimension], so that in both of
// attention's products a lane is an output and no sum crosses lanes. With Q8_0 the scales follow,
// for keys and then for values, as [block of 32 dimensions][slot].
template <DType kType>
class HeadPages {
 public:
  HeadPages(const KvView& kv, const StepSequence& sequence, KvSlot slot, int kv_head)
      : first_(kv.pool +
               (int64_t{slot.layer} * kv.layout.kv_heads + kv_head) * kv.layout.head_bytes()),
        table_(sequence.page_tables[slot.group]),
        kept_pages_(sequence.kept / kPageTokens),
        omitted_pages_(sequence.omitted_pages),
        page_bytes_(kv.layout.page_bytes()),
        last_page_((sequence.offset + sequence.tokens - 1) / kPageTokens),
        value_stride_(kv.layout.stored_head_dim()) {}

  // `page` counts from the start of the sequence.
  Stored<kType>* Keys(int page) const {
    const int entry = HWY_MAX(page - omitted_pages_, HWY_MIN(page, kept_pages_));
    return reinterpret_cast<Stored<kType>*>(first_ + table_[entry] * page_bytes_);
  }
  // Only to prefetch, since the sequence may not hold that page.
  const Stored<kType>* KeysAhead(int page) const { return Keys(HWY_MIN(page, last_page_)); }
  Stored<kType>* Values(int page) const { return Keys(page) + kPageTokens * value_stride_; }
  uint16_t* KeyScales(int page) const {
    return reinterpret_cast<uint16_t*>(Values(page) + kPageTokens * value_stride_);
  }
  uint16_t* ValueScales(int page) const {
    return KeyScales(page) + kPageTokens * value_stride_ / 32;
  }
  int value_stride() const { return value_stride_; }

 private:
  std::byte* first_;
  const PageId* table_;
  int kept_pages_;
  int omitted_pages_;
  int64_t page_bytes_;
  int last_page_;
  int value_stride_;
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
