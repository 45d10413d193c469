#include "runtime/nn/experts.h"

#include <algorithm>

#include "base/trace.h"

namespace ropewalk::nn {

Experts::Stack::Stack(const WeightScope& scope, int inputs, RowRange outputs)
    : weight(scope.store().LoadMatrix(scope.Name("weight"), outputs, inputs)),
      bias(scope.Has("bias") ? scope.store().LoadVector(scope.Name("bias"), outputs) : nullptr) {}

Experts::Stack Experts::LoadHalf(const WeightScope& block, int width, const ExpertShape& shape,
                                 int half) {
  if (const WeightScope both = block / "ffn_gate_up_exps"; both.Has("weight")) {
    return {both, width, {half * shape.hidden, shape.hidden, 2 * shape.hidden, shape.count, true}};
  }
  return {block / (half == 0 ? "ffn_gate_exps" : "ffn_up_exps"), width,
          RowRange::Stacked(shape.count, shape.hidden)};
}

Experts::Experts(const WeightScope& block, int width, const ExpertShape& shape, Gating gating)
    : shape_(shape),
      gating_(gating),
      router_(block / "ffn_gate_inp", width, shape.count, Bias::kIfPresent),
      gate_(LoadHalf(block, width, shape, 0)),
      up_(LoadHalf(block, width, shape, 1)),
      down_(block / "ffn_down_exps", shape.hidden, RowRange::Stacked(shape.count, width)),
      scores_(block.needs().AddScratch(Lifetime::kLayer, shape.count)[0]) {
  block.needs().AddExperts(shape, width);
  if (const WeightScope down = block / "ffn_down_exps"; down.Has("scale")) {
    scales_ = block.store().LoadVector(down.Name("scale"), RowRange::All(shape.count));
  }
}

void Experts::Mix(const Pass& pass, Rows x, Rows out, bool add) const {
  const TraceSpan span("Experts");
  const ExpertSet set = {shape_,       gate_.View(), up_.View(),
                         down_.View(), gating_,      AsFloats(scales_)};
  for (int first = 0; first < x.count; first += kMaxExpertRows) {
    const int rows = std::min(kMaxExpertRows, x.count - first);
    pass.backend.MixExperts(x.Slice(first, rows), pass[scores_].Slice(first, rows), set, add,
                            out.Slice(first, rows));
  }
}

}  // namespace ropewalk::nn
