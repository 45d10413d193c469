#include "runtime/nn/delta_net.h"

#include <vector>

#include "base/trace.h"

namespace ropewalk {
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

DeltaNet::DeltaNet(const WeightScope& block, int width, const DeltaNetShape& shape, int layer,
                   float epsilon)
    : mixed_(block / "attn_qkv", width, shape.mixed_width(), Bias::kNone),
      gate_(block / "attn_gate", width, shape.value_width(), Bias::kNone),
      decay_(block / "ssm_alpha", width, shape.state.heads, Bias::kNone),
      strength_(block / "ssm_beta", width, shape.state.heads, Bias::kNone),
      output_(block / "ssm_out", shape.value_width(), width, Bias::kNone),
      taps_(LoadTaps(block, shape.mixed_width(), shape.state.taps)),
      decay_rates_(LoadWhole(block, "ssm_a", shape.state.heads)),
      decay_biases_(LoadWhole(block, "ssm_dt.bias", shape.state.heads)),
      norm_(LoadWhole(block, "ssm_norm.weight", shape.state.head_dim)),
      rule_{layer,
            shape.key_heads,
            AsFloats(taps_),
            AsFloats(decay_rates_),
            AsFloats(decay_biases_),
            AsFloats(norm_),
            epsilon} {}

void DeltaNet::AddTo(const Step& step, Activations& act) const {
  const TraceSpan span("DeltaNet");
  DeltaRule rule = rule_;
  rule.mixed = act.mixed;
  rule.gate = act.gate.WithWidth(gate_.outputs());
  rule.decay = act.scores.WithWidth(decay_.outputs());
  rule.strength = act.strengths;
  rule.out = act.attended.WithWidth(gate_.outputs());
  const Projection projections[] = {mixed_.Into(rule.mixed), gate_.Into(rule.gate),
                                    decay_.Into(rule.decay), strength_.Into(rule.strength)};
  output_.backend().MatMul(act.normed, projections);
  {
    const TraceSpan rule_span("DeltaRule");
    output_.backend().RunDeltaRule(step, rule);
  }
  output_.AddTo(rule.out, act.x);
}

}  // namespace ropewalk
