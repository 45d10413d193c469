// Plain descriptions of one forward pass and of the KV cache that it reads and writes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/dtype.h"
#include "kernels/math.h"

namespace ropewalk {

inline constexpr int kPageTokens = 32;
inline constexpr int kMaxHeadDim = 512;

using PageId = int32_t;

// Layers with the same kind of memory form a group, and a sequence has one page table for each
// group. A page holds kPageTokens positions of every layer and head of one group.
struct KvLayout {
  int groups = 1;
  int layers_per_group = 0;
  int kv_heads = 0;
  int head_dim = 0;
  DType type = DType::kF16;

  // Padded so that whole vectors and fragments can be read.
  int stored_head_dim() const { return RoundUp(head_dim, 32); }
  // One head's keys, then its values.
  int64_t head_bytes() const {
    return 2 * RowBytes(type, int64_t{kPageTokens} * stored_head_dim());
  }
  int64_t page_bytes() const { return head_bytes() * kv_heads * layers_per_group; }
};

// The page pool, in device memory. How a head's bytes are arranged is up to the backend.
struct KvView {
  KvLayout layout;
  std::byte* pool = nullptr;
};

// Which part of the cache belongs to an attention layer.
struct KvSlot {
  int group = 0;
  int layer = 0;  // within the group
};

// One sequence's run of consecutive tokens in a batch.
struct StepSequence {
  int first_row = 0;
  int tokens = 0;
  // Tokens before these in the sequence: the RoPE offset.
  int offset = 0;
  // For each group, pages that cover offset + tokens positions.
  const PageId* const* page_tables = nullptr;
};

// A ragged batch, with one row for each token. The spans are in host memory.
struct Step {
  std::span<const int32_t> token_ids;
  std::span<const int32_t> positions;
  std::span<const StepSequence> sequences;
  // The rows whose logits are wanted, ascending.
  std::span<const int32_t> output_rows;
  KvView kv;

  int rows() const { return static_cast<int>(token_ids.size()); }
};

}  // namespace ropewalk
