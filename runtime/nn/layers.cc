#include "runtime/nn/layers.h"

#include "base/trace.h"

namespace ropewalk {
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
    : backend_(&scope.store().backend()),
      table_(scope.store().LoadMatrix(scope.Name("weight"), RowRange::All(entries), width)) {}

void Embedding::Forward(std::span<const int32_t> ids, Rows out) const {
  const TraceSpan span("Embedding");
  backend_->Embed(table_, ids, /*add=*/false, out);
}

void Embedding::AddTo(std::span<const int32_t> ids, Rows out) const {
  const TraceSpan span("Embedding");
  backend_->Embed(table_, ids, /*add=*/true, out);
}

Linear::Linear(const WeightScope& scope, int inputs, RowRange outputs, Bias bias)
    : backend_(&scope.store().backend()),
      weight_(scope.store().LoadMatrix(scope.Name("weight"), outputs, inputs)),
      bias_(LoadBias(scope, outputs, bias)) {}

Projection Linear::Into(Rows out, Epilogue epilogue) const {
  return {&weight_, AsFloats(bias_), out, epilogue};
}

void Linear::Forward(Rows x, Rows out, Epilogue epilogue) const {
  const TraceSpan span("Linear");
  const Projection projection = Into(out, epilogue);
  backend_->MatMul(x, {&projection, 1});
}

NormLayer::NormLayer(const WeightScope& scope, int size, float epsilon, bool centered, Bias bias)
    : backend_(&scope.store().backend()),
      trace_name_(centered ? "LayerNorm" : "RmsNorm"),
      weight_(scope.store().LoadVector(scope.Name("weight"), RowRange::All(size))),
      bias_(LoadBias(scope, RowRange::All(size), bias)),
      norm_{size, AsFloats(weight_), AsFloats(bias_), epsilon, centered} {}

NormLayer::NormLayer(WeightStore& store, const std::vector<float>& weights, float epsilon)
    : backend_(&store.backend()),
      trace_name_("RmsNorm"),
      weight_(store.UploadRow(weights)),
      norm_{static_cast<int>(weights.size()), AsFloats(weight_), nullptr, epsilon} {}

RmsNorm::RmsNorm(WeightStore& store, const std::string& name, int size, float epsilon, float gain)
    : NormLayer(store, TimesGain(store.ReadValues(name, {size}), gain), epsilon) {}

void NormLayer::Forward(Rows x, Rows out) const {
  const TraceSpan span(trace_name_);
  backend_->Normalize(x, norm_, out);
}

void Mlp::Forward(Rows x, Rows buffer, Rows out, Epilogue epilogue) const {
  const TraceSpan span("Mlp");
  const Rows hidden = buffer.WithWidth(up.outputs());
  if (gate) {
    const TraceSpan gated_span("GatedLinear");
    up.backend().GatedMatMul(x, gate->Into(hidden), up.Into(hidden), gating);
  } else {
    up.Forward(x, hidden, gelu);
  }
  down.Forward(hidden, out, epilogue);
}

}  // namespace ropewalk
