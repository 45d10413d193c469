#include "runtime/nn/attention.h"

#include <utility>

#include "base/trace.h"

namespace ropewalk {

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
  if (parts_.gate) pass.backend.Change(attended, {Pointwise::kTimesSigmoid}, opening);
  parts_.output.Forward(pass, attended, out, StoreOrAdd(add));
}

}  // namespace ropewalk
