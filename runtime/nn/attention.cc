#include "runtime/nn/attention.h"

#include "base/trace.h"

namespace ropewalk {

void Attention::Forward(const Step& whole_step, Activations& act, Rows out,
                        Epilogue epilogue) const {
  const TraceSpan span("Attention");
  Backend& backend = output.backend();
  const Rows q = act.q.WithWidth(query.outputs());
  const Rows k = act.k.WithWidth(key ? key->outputs() : 0);
  const Rows v = act.v.WithWidth(k.width);
  const Rows opening = act.gate.WithWidth(q.width);
  {
    const TraceSpan projection_span("QkvLinear");
    Projection projections[4] = {query.Into(q)};
    size_t count = 1;
    if (gate) projections[count++] = gate->Into(opening);
    if (key) projections[count++] = key->Into(k);
    if (value) projections[count++] = value->Into(v);
    backend.MatMul(act.normed, {projections, count});
  }
  if (value_norm) value_norm->Forward(value ? v : k, v);
  if (query_norm) query_norm->Forward(q, q);
  if (key_norm) key_norm->Forward(k, k);

  Step step = whole_step;
  if (own_kv_heads > 0) {
    step.kv.layout.kv_heads = own_kv_heads;
    step.kv.layout.head_dim = own_head_dim;
  }
  const Angles& angles = own_kv_heads > 0 ? act.sliding_angles : act.angles;
  const Rows kept_q = act.kept_q.WithWidth(q.width);
  const Rows attended = act.attended.WithWidth(q.width);
  {
    const TraceSpan paged_span("PagedAttention");
    backend.RopeAndStore(step, slot, {pairing, angles.own, angles.kept, kept_q}, q, k, v);
    backend.Attend(step, slot, q, attended, kept_q, AsFloats(sinks));
  }
  if (gate) backend.Change(attended, {Pointwise::kTimesSigmoid}, opening);
  output.Forward(attended, out, epilogue);
}

}  // namespace ropewalk
