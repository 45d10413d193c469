#include "runtime/nn/layers.h"

#include <utility>

#include "base/trace.h"

namespace ropewalk::nn {
namespace {

Buffer LoadBias(const WeightScope& scope, RowRange range, Bias bias) {
  if (bias == Bias::kNone || (bias == Bias::kIfPresent && !scope.Has("bias"))) return {};
  return scope.store().LoadVector(scope.Name("bias"), range);
}

std::vector<float> TimesGain(std::vector<float> weights, float gain) {
  for (float& weight : weights) weight *= gain;
  return weights;
}

}  // namespace

Embedding::Embedding(const WeightScope& scope, int entries, int width)
    : table_(scope.store().LoadMatrix(scope.Name("weight"), RowRange::All(entries), width)) {}

void Embedding::Forward(const Pass& pass, std::span<const int32_t> ids, Rows out, bool add) const {
  const TraceSpan span("Embedding");
  pass.backend.Embed(table_, ids, add, out);
}

void TokenEmbedding::Forward(const Pass& pass, Rows out) const {
  embedding_.Forward(pass, pass.step.token_ids, out);
  if (gain_ != 1) pass.backend.ApplyPointwise(out, {Pointwise::kScale, gain_});
  for (const auto& [first_row, values] : pass.given) {
    pass.backend.Upload(std::as_bytes(std::span(values)), out[first_row]);
  }
  if (!pass.given.empty()) pass.backend.BeginStep(pass.step);
}

Linear::Linear(const WeightScope& scope, int inputs, RowRange outputs, Bias bias)
    : Linear(scope.needs(), scope.store().LoadMatrix(scope.Name("weight"), outputs, inputs)) {
  bias_ = LoadBias(scope, outputs, bias);
}

Linear::Linear(Needs& needs, Matrix weight) : weight_(std::move(weight)) {
  needs.AddProduct(weight_.columns);
}

Projection Linear::Into(Rows out, Epilogue epilogue) const {
  return {&weight_, AsFloats(bias_), out, epilogue};
}

void Linear::Forward(const Pass& pass, Rows x, Rows out, Epilogue epilogue) const {
  const TraceSpan span("Linear");
  const Projection projection = Into(out, epilogue);
  pass.backend.MatMul(x, {&projection, 1});
}

NormLayer::NormLayer(const WeightScope& scope, int size, float epsilon, bool centered, Bias bias)
    : weight_(scope.store().LoadVector(scope.Name("weight"), RowRange::All(size))),
      bias_(LoadBias(scope, RowRange::All(size), bias)),
      norm_{size, AsFloats(weight_), AsFloats(bias_), epsilon, centered} {}

NormLayer::NormLayer(WeightStore& store, const std::vector<float>& weights, float epsilon)
    : weight_(store.UploadRow(weights)),
      norm_{static_cast<int>(weights.size()), AsFloats(weight_), nullptr, epsilon} {}

RmsNorm::RmsNorm(WeightStore& store, const std::string& name, int size, float epsilon, float gain)
    : NormLayer(store, TimesGain(store.ReadValues(name, {size}), gain), epsilon) {}

void NormLayer::Forward(const Pass& pass, Rows x, Rows out) const {
  const TraceSpan span(norm_.centered ? "LayerNorm" : "RmsNorm");
  pass.backend.Normalize(x, norm_, out);
}

Mlp::Mlp(Needs& needs, Parts parts)
    : parts_(std::move(parts)),
      hidden_(needs.AddScratch(Lifetime::kLayer, parts_.up.outputs())[0]) {}

void Mlp::Forward(const Pass& pass, Rows x, Rows out, bool add) const {
  const TraceSpan span("Mlp");
  const auto& [gate, up, down, gelu, gating] = parts_;
  const Rows hidden = pass[hidden_];
  if (gate) {
    const TraceSpan gated_span("GatedLinear");
    pass.backend.GatedMatMul(x, gate->Into(hidden), up.Into(hidden), gating);
  } else {
    up.Forward(pass, x, hidden, gelu);
  }
  down.Forward(pass, hidden, out, StoreOrAdd(add));
}

}  // namespace ropewalk::nn
