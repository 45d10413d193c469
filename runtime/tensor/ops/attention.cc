// attention, by generation's kernels: keys and values go into a KV cache that lasts for the call.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "runtime/tensor/ops/rows.h"

namespace ropewalk::tensor::ops {
namespace {

constexpr int64_t kMaxHeads = 1024;
constexpr int64_t kMaxKeys = 1 << 24;

struct Attention {
  int64_t batch = 0, queries = 0, keys = 0;
  int heads = 0, kv_heads = 0, head_dim = 0, window = 0;
  bool causal = true;
  double boost = 1;  // the scale, over the kernels' own
};

StatusOr<Attention> ReadAttention(const Shape& q, const Shape& k, const Options& options) {
  if (q.size() != 4 || k.size() != 4 || q[0] != k[0] || q[3] != k[3]) {
    return InvalidArgument(
        "q must be [batch, queries, heads, head_dim], and k [batch, keys, kv_heads, head_dim]");
  }
  if (k[2] == 0 || q[2] % k[2] != 0 || std::max(q[2], k[2]) > kMaxHeads) {
    return InvalidArgument(
        "there are {} heads, which must be a multiple of the {} KV heads and at most {}", q[2],
        k[2], kMaxHeads);
  }
  if (q[3] % 2 != 0 || q[3] > kMaxHeadDim) {
    return InvalidArgument("head_dim is {}, but must be even and at most {}", q[3], kMaxHeadDim);
  }
  if (k[1] > kMaxKeys || k[0] * DivideUp<int64_t>(k[1], kPageTokens) > kMaxKeys) {
    return InvalidArgument(
        "{} sequences of {} keys are too many: the most is {} keys each, and {} pages of {} in all",
        k[0], k[1], kMaxKeys, kMaxKeys, kPageTokens);
  }
  Attention a = {
      q[0], q[1], k[1], static_cast<int>(q[2]), static_cast<int>(k[2]), static_cast<int>(q[3])};
  RW_ASSIGN_OR_RETURN(a.causal, options.GetBool("causal", true));
  if (a.queries > a.keys && (a.causal || a.keys == 0)) {
    return InvalidArgument("with {} queries and {} keys, the first query sees no key", a.queries,
                           a.keys);
  }
  if (options.Has("window")) {
    if (!a.causal) return InvalidArgument("a window needs causal attention");
    RW_ASSIGN_OR_RETURN(const int64_t window, GetIntWithin(options, "window", 1, 1, kMaxKeys));
    a.window = static_cast<int>(window);
  }
  if (options.Has("scale")) {
    RW_ASSIGN_OR_RETURN(const double scale, options.GetFloat("scale"));
    if (!(std::abs(scale) <= 1e30))
      return InvalidArgument("scale is {}, but must be within 1e30 of 0", scale);
    a.boost = scale * std::sqrt(a.head_dim);
  }
  return a;
}

StatusOr<Specs> InferAttention(const Signature& call) {
  for (int i = 0; i < 3; ++i) RW_RETURN_IF_ERROR(CheckActivations({&"qkv"[i], 1}, call.inputs[i]));
  RW_RETURN_IF_ERROR(
      ReadAttention(call.inputs[0].shape, call.inputs[1].shape, call.options).status());
  if (call.inputs[1].shape != call.inputs[2].shape)
    return InvalidArgument("k and v must have one shape");
  return Specs{call.inputs[0]};
}

// Makes steps of rows that run through a batch of sequences, each of which has its own pages.
class Steps {
 public:
  Steps(const Attention& a, const KvView& kv) : a_(a), kv_(kv), tables_(a.batch) {
    const auto each = DivideUp<int64_t>(a.keys, kPageTokens);
    pages_.resize(a.batch * each);
    std::iota(pages_.begin(), pages_.end(), 0);
    for (int64_t i = 0; i < a.batch; ++i) tables_[i] = &pages_[i * each];
  }

  // Sequences have `length` rows each, which are their last positions. Without `causal` a row sees
  // up to the end of its run, so every run ends with the last key.
  Step Make(int64_t first, int count, int64_t length, bool causal) {
    runs_.clear();
    positions_.clear();
    for (int row = 0; row < count; row += runs_.back().tokens) {
      const int64_t token = (first + row) % length;
      const auto tokens =
          static_cast<int>(std::min({int64_t{count - row}, length - token, a_.keys}));
      const auto offset = static_cast<int>(causal ? a_.keys - length + token : a_.keys - tokens);
      runs_.push_back({row, tokens, offset, &tables_[(first + row) / length]});
      for (int i = 0; i < tokens; ++i) positions_.push_back(offset + i);
    }
    return {positions_, positions_, runs_, {}, kv_, causal};
  }

 private:
  const Attention& a_;
  KvView kv_;
  std::vector<PageId> pages_;
  std::vector<const PageId*> tables_;
  std::vector<StepSequence> runs_;
  std::vector<int32_t> positions_;
};

Status Store(const Call& call, const Attention& a, Steps& steps) {
  const int width = a.kv_heads * a.head_dim;
  RW_ASSIGN_OR_RETURN(const TensorRows k, TensorRows::From(call.context, call.inputs[1], width));
  RW_ASSIGN_OR_RETURN(const TensorRows v, TensorRows::From(call.context, call.inputs[2], width));
  return ForEachSlice(call.context, k.count(), 4.0 * width, 1,
                      [&](kernels::Backend& backend, int64_t first, int count) {
                        const Step step = steps.Make(first, count, a.keys, true);
                        backend.BeginStep(step);
                        // Nothing is rotated, so the keys can stand in for the queries.
                        const Rows keys = k.Slice(first, count);
                        backend.RopeAndStore(step, {}, {}, keys, keys, v.Slice(first, count));
                      });
}

StatusOr<TensorRows> ScaledQueries(const Call& call, const Attention& a) {
  RW_ASSIGN_OR_RETURN(Tensor q, Convert(call.context, call.inputs[0], Type::kF32));
  if (a.boost != 1) {
    RW_ASSIGN_OR_RETURN(const Tensor boost, call.context.Allocate({Type::kF32, {}}));
    RW_RETURN_IF_ERROR(Fill(call.context, a.boost, boost));
    RW_ASSIGN_OR_RETURN(q, Apply(call.context, "multiply", {q, boost}));
  }
  return TensorRows::From(call.context, q, a.heads * a.head_dim);
}

Status Attend(const Call& call) {
  RW_ASSIGN_OR_RETURN(const Attention a,
                      ReadAttention(call.inputs[0].shape(), call.inputs[1].shape(), call.options));
  const KvLayout layout = {.layers_per_group = 1,
                           .kv_heads = a.kv_heads,
                           .head_dim = a.head_dim,
                           .type = DType::kF32,
                           .windowed_groups = a.window > 0 ? 1 : 0,
                           .window = a.window};
  RW_ASSIGN_OR_RETURN(const Buffer pool,
                      call.context.device().Allocate(
                          a.batch * DivideUp<int64_t>(a.keys, kPageTokens) * layout.page_bytes()));
  Steps steps(a, {layout, pool.get()});
  RW_RETURN_IF_ERROR(Store(call, a, steps));
  RW_ASSIGN_OR_RETURN(const TensorRows q, ScaledQueries(call, a));
  const int width = a.heads * a.head_dim;
  const double row_cost = static_cast<double>(a.keys) * width / 8;
  return TensorRows::Produce(call.context, call.outputs[0], width, [&](const TensorRows& out) {
    return ForEachSlice(call.context, q.count(), row_cost, width,
                        [&](kernels::Backend& backend, int64_t first, int count) {
                          const Step step = steps.Make(first, count, a.queries, a.causal);
                          backend.BeginStep(step);
                          backend.Attend(step, {}, q.Slice(first, count), out.Slice(first, count));
                        });
  });
}

}  // namespace

void AddAttentionOp(OpRows& table) {
  table.Add("attention", Family::kModel, "q, k, v",
            {{"causal", "true"}, {"scale", "1 / sqrt(head_dim)"}, {"window", "none"}},
            "Scaled dot-product attention on `[batch, tokens, heads, head_dim]`, with "
            "grouped KV heads. The queries are the last tokens.",
            InferAttention, Attend);
}

}  // namespace ropewalk::tensor::ops
