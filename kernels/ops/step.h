// Plain descriptions of one forward pass and of the KV cache that it reads and writes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/numeric/math.h"
#include "kernels/quant/dtype.h"

namespace ropewalk::inline ops {

inline constexpr int kPageTokens = 32;
inline constexpr int kMaxHeadDim = 512;

using PageId = int32_t;

// What recurrent layers remember of a sequence: for each head, a square matrix and the last inputs
// of its convolution, in floats. One such state takes several pages, and a page holds whole heads.
// The matrix lies in strips of 32 value dimensions, each [key dimension][32], and the inputs as
// [token][query, key or value][dimension].
struct StateLayout {
  int layers = 0;
  int heads = 0;
  int head_dim = 0;  // a multiple of 32
  int taps = 1;

  constexpr int64_t head_bytes() const {
    return int64_t{sizeof(float)} * head_dim * (head_dim + 3 * (taps - 1));
  }
  bool operator==(const StateLayout&) const = default;
};

// Layers with the same kind of memory form a group, and a sequence has one page table for each
// group. A page holds kPageTokens positions of every layer and head of one group.
struct KvLayout {
  int groups = 1;
  int layers_per_group = 0;
  int kv_heads = 0;
  int head_dim = 0;
  DType type = DType::kF16;  // F32, F16 or Q8_0
  // The last `windowed_groups` groups see only `window` keys, the token's own among them.
  int windowed_groups = 0;
  int window = 0;
  // Unless 0, the size of a page. Then a layer may put its own heads in place of those above.
  int64_t fixed_page_bytes = 0;
  StateLayout state;
  // With fixed_page_bytes: all heads' codes come first in a page, and their scales start here.
  int64_t fixed_code_bytes = 0;

  // 0 for a group that sees everything.
  int window_of(int group) const { return group >= groups - windowed_groups ? window : 0; }
  // Padded so that whole vectors and fragments can be read.
  int stored_head_dim() const { return RoundUp(head_dim, 32); }
  // Of one head's keys, then its values. See HeadPage.
  int64_t head_code_bytes() const {
    const int code = type == DType::kF32 ? 4 : type == DType::kF16 ? 2 : 1;
    return int64_t{2} * kPageTokens * stored_head_dim() * code;
  }
  int64_t head_scale_bytes() const {
    const int slot = type == DType::kF32 ? 0 : type == DType::kF16 ? 4 : stored_head_dim() / 32 * 2;
    return int64_t{2} * kPageTokens * slot;
  }
  int64_t code_bytes() const {
    return fixed_page_bytes > 0 ? fixed_code_bytes
                                : head_code_bytes() * kv_heads * layers_per_group;
  }
  int64_t page_bytes() const {
    return fixed_page_bytes > 0 ? fixed_page_bytes
                                : code_bytes() + head_scale_bytes() * kv_heads * layers_per_group;
  }
  // Where a head's codes and scales start in a page.
  int64_t CodesOf(int layer, int head) const {
    return (int64_t{layer} * kv_heads + head) * head_code_bytes();
  }
  int64_t ScalesOf(int layer, int head) const {
    return code_bytes() + (int64_t{layer} * kv_heads + head) * head_scale_bytes();
  }
  int state_heads_per_page() const { return static_cast<int>(page_bytes() / state.head_bytes()); }
  int state_pages() const {
    return state.layers == 0 ? 0 : DivideUp(state.layers * state.heads, state_heads_per_page());
  }
};

// The page pool, in device memory.
struct KvView {
  KvLayout layout;
  std::byte* pool = nullptr;

  float* HeadState(const PageId* pages, int layer, int head) const {
    const int index = layer * layout.state.heads + head;
    const int per_page = layout.state_heads_per_page();
    return reinterpret_cast<float*>(pool + pages[index / per_page] * layout.page_bytes() +
                                    index % per_page * layout.state.head_bytes());
  }
};

// Which part of the cache belongs to an attention layer.
struct KvSlot {
  int group = 0;
  int layer = 0;  // within the group
};

// Takes a recurrent state through some tokens. Each is a list of pages, and they may be the same.
struct StateRun {
  int tokens = 0;
  const PageId* from = nullptr;  // null at the start of a sequence
  const PageId* to = nullptr;
};

// One sequence's run of consecutive tokens in a batch. A sequence may have several, in order.
struct StepSequence {
  int first_row = 0;
  int tokens = 0;
  // Tokens before these in the sequence: the RoPE offset.
  int offset = 0;
  // For each group, the page of each kPageTokens positions up to offset + tokens. An entry that no
  // token of the run sees is not read.
  const PageId* const* page_tables = nullptr;
  // A shifted context: positions from `kept` to kept + dropped are not seen, and those before them
  // seem that much nearer. Both are multiples of kPageTokens, and add up to at most `offset`.
  int kept = 0;
  int dropped = 0;
  // For a model with recurrent layers. They cover the tokens, in order.
  std::span<const StateRun> states;
  // The tables leave out this many of the dropped pages, so that they do not grow without end.
  int omitted_pages = 0;
};

// A ragged batch, with one row for each token. The spans are in host memory.
struct Step {
  std::span<const int32_t> token_ids;  // as Backend::Embed takes them
  std::span<const int32_t> positions;  // for RoPE; a row's place in the cache comes from its run
  std::span<const StepSequence> sequences;
  // The rows whose logits are wanted, ascending.
  std::span<const int32_t> output_rows;
  KvView kv;
  // If not, a token also sees the later ones of its run.
  bool causal = true;

  int rows() const { return static_cast<int>(token_ids.size()); }
};

// Positions from `begin` up to `end`. It is empty if `end` is not larger.
struct KeySpan {
  int begin = 0;
  int end = 0;

  constexpr bool empty() const { return begin >= end; }
  constexpr KeySpan Within(int first, int last) const {
    return {begin > first ? begin : first, end < last ? end : last};
  }
};

// Which keys the tokens of one run see in one group. A window counts shifted distances, so it may
// reach into the kept span.
struct Sight {
  int kept = 0;
  int dropped = 0;
  int window = 0;
  int run_end = 0;  // 0 if causal

  static Sight Of(const Step& step, const StepSequence& run, int group) {
    return {run.dropped > 0 ? run.kept : 0, run.dropped, step.kv.layout.window_of(group),
            step.causal ? 0 : run.offset + run.tokens};
  }

  constexpr KeySpan Kept(int position) const {
    return KeySpan{window > 0 ? position - dropped + 1 - window : 0, kept}.Within(0, kept);
  }
  constexpr KeySpan Recent(int position) const {
    const int end = run_end > 0 ? run_end : position + 1;
    return KeySpan{window > 0 ? position + 1 - window : 0, end}.Within(kept + dropped, end);
  }
};

// How a GPU's kernels have been started.
struct GraphCounts {
  // Lists of launches, of which most steps have one.
  int64_t replayed = 0;
  int64_t single = 0;
  // Graphs.
  int64_t built = 0;
  int64_t failed = 0;
};

}  // namespace ropewalk::inline ops
