#include "runtime/nn/layers.h"

#include "base/trace.h"

namespace ropewalk {
namespace {

Buffer LoadBias(const WeightScope& scope, RowRange range, Bias bias) {
  if (bias == Bias::kNone || (bias == Bias::kIfPresent && !scope.Has("bias"))) return {};
  return scope.store().LoadVector(scope.Name("bias"), range);
}

const float* AsFloats(const Buffer& buffer) { return reinterpret_cast<const float*>(buffer.get()); }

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

void NormLayer::Forward(Rows x, Rows out) const {
  const TraceSpan span(trace_name_);
  backend_->Normalize(x, norm_, out);
}

void Mlp::AddTo(Rows x, Rows hidden, Rows out) const {
  const TraceSpan span("Mlp");
  if (gate) {
    const TraceSpan gated_span("GatedLinear");
    up.backend().GatedMatMul(x, gate->Into(hidden), up.Into(hidden));
  } else {
    up.Forward(x, hidden, gelu);
  }
  down.AddTo(hidden, out);
}

}  // namespace ropewalk
