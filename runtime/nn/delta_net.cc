#include "runtime/nn/delta_net.h"

#include <tuple>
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

}  // namespace ropewalk
