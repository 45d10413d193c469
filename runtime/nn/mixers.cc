#include "runtime/nn/mixers.h"

#include <tuple>
#include <utility>
#include <vector>

#include "base/trace.h"

namespace ropewalk::nn {

Attention::Attention(Needs& needs, Parts parts, const PagedCache& cache, const Rotation& rotation)
    : parts_(std::move(parts)), cache_(cache), rotation_(rotation) {
  const int query = parts_.query.outputs();
  const int kv = parts_.key ? parts_.key->outputs() : 0;
  scratch_ = needs.AddScratch(Lifetime::kLayer, query, kv, kv, query, parts_.gate ? query : 0,
                              rotation.own.width > 0 ? query : 0);
}

void Attention::Forward(const Pass& pass, Rows x, Rows out, bool add) const {
  const TraceSpan span("Attention");
  const auto [q, k, v, attended, opening, rotated_again] = pass[scratch_];
  {
    const TraceSpan projection_span("QkvLinear");
    Projection projections[4] = {parts_.query.Into(q)};
    size_t count = 1;
    if (parts_.gate) projections[count++] = parts_.gate->Into(opening);
    if (parts_.key) projections[count++] = parts_.key->Into(k);
    if (parts_.value) projections[count++] = parts_.value->Into(v);
    pass.backend.MatMul(x, {projections, count});
  }
  if (parts_.value_norm) parts_.value_norm->Forward(pass, parts_.value ? v : k, v);
  if (parts_.query_norm) parts_.query_norm->Forward(pass, q, q);
  if (parts_.key_norm) parts_.key_norm->Forward(pass, k, k);

  Step step = pass.step;
  step.kv.layout.kv_heads = cache_.shape.heads;
  step.kv.layout.head_dim = cache_.shape.head_dim;
  const KvSlot slot = pass.workspace.SlotOf(cache_);
  // A query that is not rotated reads both spans of a shifted context as it is.
  const Rows kept_q = rotated_again.width > 0 ? rotated_again : q;
  {
    const TraceSpan paged_span("PagedAttention");
    const Rope rope = {rotation_.pairing, pass[rotation_.own], pass[rotation_.kept], kept_q};
    pass.backend.RopeAndStore(step, slot, rope, q, k, v);
    pass.backend.Attend(step, slot, q, attended, kept_q, AsFloats(parts_.sinks));
  }
  if (parts_.gate) pass.backend.ApplyPointwise(attended, {Pointwise::kTimesSigmoid}, opening);
  parts_.output.Forward(pass, attended, out, StoreOrAdd(add));
}

namespace {

// The file has each column's taps together.
Buffer LoadTaps(const WeightScope& block, int columns, int taps) {
  const std::vector<float> stored =
      block.store().ReadValues(block.Name("ssm_conv1d.weight"), {columns, taps});
  std::vector<float> by_tap(stored.size());
  for (size_t i = 0; i < stored.size(); ++i) by_tap[i % taps * columns + i / taps] = stored[i];
  return block.store().UploadRow(by_tap);
}

Buffer LoadWhole(const WeightScope& block, const char* name, int size) {
  return block.store().LoadVector(block.Name(name), RowRange::All(size));
}

}  // namespace

DeltaNet::DeltaNet(const WeightScope& block, int width, const DeltaNetShape& shape, float epsilon)
    : mixed_(block / "attn_qkv", width, shape.mixed_width(), Bias::kNone),
      gate_(block / "attn_gate", width, shape.value_width(), Bias::kNone),
      decay_(block / "ssm_alpha", width, shape.state.heads, Bias::kNone),
      strength_(block / "ssm_beta", width, shape.state.heads, Bias::kNone),
      output_(block / "ssm_out", shape.value_width(), width, Bias::kNone),
      taps_(LoadTaps(block, shape.mixed_width(), shape.state.taps)),
      decay_rates_(LoadWhole(block, "ssm_a", shape.state.heads)),
      decay_biases_(LoadWhole(block, "ssm_dt.bias", shape.state.heads)),
      norm_(LoadWhole(block, "ssm_norm.weight", shape.state.head_dim)),
      rule_{block.needs().AddState(shape.state),
            shape.key_heads,
            AsFloats(taps_),
            AsFloats(decay_rates_),
            AsFloats(decay_biases_),
            AsFloats(norm_),
            epsilon},
      scratch_(block.needs().AddScratch(Lifetime::kLayer, mixed_.outputs(), gate_.outputs(),
                                        decay_.outputs(), strength_.outputs(), gate_.outputs())) {}

void DeltaNet::Forward(const Pass& pass, Rows x, Rows out, bool add) const {
  const TraceSpan span("DeltaNet");
  DeltaRule rule = rule_;
  std::tie(rule.mixed, rule.gate, rule.decay, rule.strength, rule.out) =
      std::tuple_cat(pass[scratch_]);
  const Projection projections[] = {mixed_.Into(rule.mixed), gate_.Into(rule.gate),
                                    decay_.Into(rule.decay), strength_.Into(rule.strength)};
  pass.backend.MatMul(x, projections);
  {
    const TraceSpan rule_span("DeltaRule");
    pass.backend.RunDeltaRule(pass.step, rule);
  }
  output_.Forward(pass, rule.out, out, StoreOrAdd(add));
}

}  // namespace ropewalk::nn
