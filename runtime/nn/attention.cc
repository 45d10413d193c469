#include "runtime/nn/attention.h"

#include "base/trace.h"

namespace ropewalk {

void Attention::AddTo(const Step& step, Activations& act) const {
  const TraceSpan span("Attention");
  Backend& backend = output.backend();
  {
    const TraceSpan projection_span("QkvLinear");
    const Projection projections[] = {query.Into(act.q), key.Into(act.k), value.Into(act.v)};
    backend.MatMul(act.normed, projections);
  }
  if (query_norm) query_norm->Forward(act.q, act.q);
  if (key_norm) key_norm->Forward(act.k, act.k);
  {
    const TraceSpan paged_span("PagedAttention");
    backend.RopeAndStore(step, slot, {pairing, act.angles, act.kept_angles, act.kept_q}, act.q,
                         act.k, act.v);
    backend.Attend(step, slot, act.q, act.attended, act.kept_q);
  }
  output.AddTo(act.attended, act.x);
}

}  // namespace ropewalk
