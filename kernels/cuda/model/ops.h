// What the .cu files offer: mostly each op's kernels, as launches for the queue. A launch's
// pointers are to device memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "kernels/cuda/common/launch.h"
#include "kernels/ops/attention.h"
#include "kernels/ops/delta_rule.h"
#include "kernels/ops/experts.h"
#include "kernels/ops/operands.h"
#include "kernels/ops/sampling.h"
#include "kernels/ops/step.h"

namespace ropewalk::kernels::cuda::model {

inline constexpr int kTileRows = 16;

// The bytes that 16 packed rows take.
int64_t RowTileBytes(const Matrix& matrix);
// Packs up to 16 rows, stored as in a GGUF file, into zeroed host memory.
void PackRowTile(const Matrix& matrix, const std::byte* rows, int row_count, std::byte* packed);

KernelLaunch Embed(const Matrix& table, const int32_t* ids, const SampleResult* sampled, bool add,
                   Rows out);
// `rows` has `count` entries.
KernelLaunch KeepRows(const int32_t* rows, int count, Rows x);
KernelLaunch ApplyPointwise(const PointwiseOp& op);

// Where some rows go, in the forms in which a product takes them.
struct Preparation {
  InputForms forms;
  std::byte* memory = nullptr;  // PreparedBytes
  bool operator==(const Preparation&) const = default;
};

int64_t PreparedBytes(int tokens, int columns);
KernelLaunch Prepare(Rows x, const Preparation& into);
// It prepares its output only if a norm takes a whole row.
KernelLaunch Normalize(const NormOp& op, const Preparation& into);

// Scratch through which the blocks of one launch hand their results to the last of them.
struct Meeting {
  static constexpr int kCounters = 1 << 16;

  bool Holds(int64_t places, int64_t values) const {
    return places <= kCounters && values <= float_count;
  }

  uint32_t* counters = nullptr;  // all 0 between launches
  float* floats = nullptr;
  int64_t float_count = 0;
  bool operator==(const Meeting&) const = default;
};

// One weight matrix of a product, and where its results go.
struct MatMulTarget {
  const std::byte* weights = nullptr;
  const float* bias = nullptr;
  float* out = nullptr;
  int64_t expert_bytes = 0;  // of the weights
  int rows = 0;
  Epilogue epilogue = Epilogue::kStore;
  bool gated = false;  // `out` is the gate of the result, in place of the epilogue
  Gating gating = Gating::kSilu;
  bool operator==(const MatMulTarget&) const = default;
};

inline constexpr int kMostExpertTiles = 2;

// Has each tile of eight tokens multiplied by one expert's part of a target.
struct TileExperts {
  const int32_t* of_tile = nullptr;  // null: there are no experts; -1: the tile is empty
  int tiles_in_a_row = 1;            // that have the same expert
  bool operator==(const TileExperts&) const = default;

  KernelLabel Label(DType type, Rows x, int rows) const {
    return {of_tile != nullptr ? "experts" : "matmul", type, x.count, x.width, rows};
  }

  // Returns whether the tile has tokens.
  RW_HOST_DEVICE bool Select(int tile, MatMulTarget& target) const {
    if (of_tile == nullptr) return true;
    const int expert = of_tile[tile];
    if (expert < 0) return false;
    target.weights += expert * target.expert_bytes;
    if (target.bias != nullptr) target.bias += expert * Rows::Stride(target.rows);
    return true;
  }
};

inline constexpr int kMaxFusedTargets = 3;

using Launcher = std::function<void(const KernelLaunch&)>;

// Makes the first of two targets the gate of the second.
struct GateJoin {
  bool wanted = false;
  Gating gating = Gating::kSilu;
  Preparation into;
  bool operator==(const GateJoin&) const = default;
};

// How a product is cut into blocks, which changes no bit. The usual kernel is narrow for up to 64
// tokens, and then wide. A halved one has half as many tokens in a block, and a split one a block
// for each segment; both make more blocks of a small product.
enum class Tiling { kUsual, kWide, kSplit, kHalved, kHalvedAndSplit };
inline constexpr int kTilings = 5;

constexpr bool IsHalved(Tiling tiling) { return tiling >= Tiling::kHalved; }
constexpr bool Splits(Tiling tiling) {
  return tiling == Tiling::kSplit || tiling == Tiling::kHalvedAndSplit;
}

struct Product {
  Rows x;
  const std::byte* prepared = nullptr;
  std::span<const MatMulTarget> targets;
  TileExperts experts;
  Meeting meeting;
  Tiling tiling = Tiling::kUsual;
  GateJoin join;
};

KernelLaunch MultiplyQuantized(DType type, const Product& product);
KernelLaunch MultiplyRounded(DType type, const Product& product);
KernelLaunch MultiplyFloats(DType type, const Product& product);
// Whether MultiplyMixed takes targets of `type` and then one of `last`.
bool Mixes(DType type, DType last);
KernelLaunch MultiplyMixed(DType type, const Product& product);
// The targets' weights are all held as `kind` is.
inline KernelLaunch Multiply(const Matrix& kind, const Product& product) {
  if (kind.rounded) return MultiplyRounded(kind.type, product);
  return (IsQuantized(kind.type) ? MultiplyQuantized : MultiplyFloats)(kind.type, product);
}

// Gives the second of two targets the gated product, in one launch or two. The first has no `out`.
class GatedProduct {
 public:
  GatedProduct(const Matrix& gate, const Matrix& up, const Product& product, Gating gating);

  // Launches all but the last.
  void Begin(const Launcher& launch) const;
  bool prepares() const { return joins_; }
  KernelLaunch Last(const Preparation& into) const;

 private:
  Matrix gate_, up_;
  Product product_;
  MatMulTarget targets_[2];
  Gating gating_;
  bool joins_;
};

int64_t ExpertScratchBytes(int tokens, int width, const ExpertShape& shape);
// As Backend::MixExperts, with that much scratch `memory`.
void MixExperts(Rows x, Rows scores, const ExpertSet& experts, bool add, Rows out,
                std::byte* memory, const Meeting& meeting, const Launcher& launch);

// A StateRun. Its lists start at these places in StatePool::pages, and -1 is null.
struct StateLink {
  int32_t tokens, from, to;
};

// A sequence's links.
struct StateChain {
  int32_t first_row, first_link, end_link;
};

struct StatePool {
  StateLayout layout;
  std::byte* pool = nullptr;
  int64_t page_bytes = 0;
  const StateChain* chains = nullptr;
  const StateLink* links = nullptr;
  const PageId* pages = nullptr;
  bool operator==(const StatePool&) const = default;
};

KernelLaunch RunDeltaRule(const DeltaRule& rule, const StatePool& states, int sequences);

// One layer's part of the KV cache.
struct KvLayer {
  std::byte* codes = nullptr;  // of its first head, in page 0
  std::byte* scales = nullptr;
  const PageId* pages = nullptr;  // all sequences' page tables, end to end
  int64_t page_bytes = 0;
  int head_code_bytes = 0;
  int head_scale_bytes = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int stored_dim = 0;
  int window = 0;
  DType type = DType::kF16;
  bool operator==(const KvLayer&) const = default;
};

// A run's place in the KV cache.
struct RunPlace {
  int32_t table;  // where its table starts in KvLayer::pages; dropped pages have no entries
  int32_t kept, dropped, run_end;  // as in Sight

  constexpr Sight SightIn(const KvLayer& kv) const { return {kept, dropped, kv.window, run_end}; }
};

// One row of the batch.
struct TokenPlace {
  int32_t position;
  RunPlace run;
};

KernelLaunch RopeAngles(const int32_t* positions, const uint64_t* frequencies, Rows angles,
                        float magnitude);
KernelLaunch RopeAndStore(const KvLayer& kv, const TokenPlace* places, const Rope& rope, Rows q,
                          Rows k, Rows v);

// Turns the codes of an F16 page from halves to 16-bit integers, or back.
KernelLaunch RecodePage(const KvLayout& layout, std::byte* page, bool to_halves);

// A warp's.
inline constexpr int kTileQueries = 16;
// The most of a block, whose queries must fit in shared memory.
constexpr int AttentionWarps(int stored_dim) { return std::min(kMaxHeadDim / stored_dim, 4); }

// One block's share of attention, for each KV head: some queries of a sequence, over some segments
// of its keys. Query i is head i % group of token i / group.
struct AttentionWork {
  int32_t first_row, offset;  // of the run
  RunPlace run;
  int32_t first_query, queries;  // no queries: nothing to do
  // Segments are counted through the kept span, and then on from the one at `recent_start`.
  int32_t first_segment, end_segment;
  int32_t recent_start;
  // Where the segments' softmax states lie, in floats, or -1 to fold them and write the output.
  int32_t states;
  // For a fold that takes only some of its queries' segments: where the total of the earlier ones
  // is, and where the new total goes. Otherwise -1.
  int32_t total_from, total_to;
};

// A stored state is the weighted values, then the maximum and the sum. A segment's lie
// [KV head][query].
constexpr int StateFloats(int head_dim) { return head_dim + 2; }

struct AttentionArgs {
  KvLayer kv;
  Rows q, kept_q, out;
  float* states = nullptr;
  const float* sinks = nullptr;
  bool operator==(const AttentionArgs&) const = default;
};

// No piece of work has more than `queries`.
KernelLaunch Attend(const AttentionArgs& args, const AttentionWork* work, int count, int queries);
// Folds the states that Attend left. If that finishes every query, it can prepare the output, with
// a counter for each of its chunks.
KernelLaunch FoldSegments(const AttentionArgs& args, const AttentionWork* work, int count,
                          int queries, uint32_t* counters, const Preparation& into);
// For an f32 cache, which tensor cores would round.
KernelLaunch AttendExactly(const AttentionArgs& args, const TokenPlace* places);

// `scores` is scratch of the same shape as the logits.
KernelLaunch Sample(Rows logits, const SampleTask* tasks, float* scores, SampleResult* results);

}  // namespace ropewalk::kernels::cuda::model
