#include "runtime/models/transformer.h"

#include <utility>

#include "base/trace.h"

namespace ropewalk {
namespace {

Linear LoadOutput(const ModelConfig& config, const WeightScope& root, const Embedding& tokens) {
  if (!root.Has("output.weight") || root.store().IsCopy("token_embd.weight", "output.weight")) {
    return Linear(tokens);
  }
  return {root / "output", config.width, config.vocab_size, Bias::kIfPresent};
}

}  // namespace

Attention LoadFusedAttention(const ModelConfig& config, const WeightScope& scope, int layer,
                             Bias bias) {
  const ActivationWidths widths = config.widths();
  const auto part = [&](int first, int count) {
    const RowRange rows = {first, count, widths.query + 2 * widths.kv};
    return Linear(scope / "attn_qkv", widths.model, rows, bias);
  };
  return {
      .query = part(0, widths.query),
      .key = part(widths.query, widths.kv),
      .value = part(widths.query + widths.kv, widths.kv),
      .output = Linear(scope / "attn_output", widths.query, widths.model, bias),
      .pairing = RopePairing::kHalves,
      .slot = config.kv_slot(layer),
  };
}

Transformer::Transformer(const ModelConfig& config, const WeightScope& root,
                         std::vector<TransformerBlock> blocks, NormLayer output_norm)
    : tokens_(root / "token_embd", config.vocab_size, config.width),
      blocks_(std::move(blocks)),
      output_norm_(std::move(output_norm)),
      output_(LoadOutput(config, root, tokens_)) {
  if (config.rope.dim > 0) {
    rotary_.emplace(config.rope, root.store());
  } else {
    positions_.emplace(root / "position_embd", config.context, config.width);
  }
}

Rows Transformer::Forward(const Step& step, Activations& act) const {
  Backend& backend = output_.backend();
  backend.BeginStep(step);
  act.Resize(step.rows());
  tokens_.Forward(step.token_ids, act.x);
  if (positions_) {
    positions_->AddTo(step.positions, act.x);
  } else {
    rotary_->Prepare(step, act);
  }
  for (const TransformerBlock& block : blocks_) {
    const TraceSpan span("Block");
    block.attention_norm.Forward(act.x, act.normed);
    block.attention.AddTo(step, act);
    if (&block == &blocks_.back()) {
      // The cache is complete, so from here on only the rows that give logits matter.
      backend.KeepRows(step.output_rows, act.x);
      act.Resize(static_cast<int>(step.output_rows.size()));
    }
    block.mlp_norm.Forward(act.x, act.normed);
    block.mlp.AddTo(act.normed, act.hidden, act.x);
  }
  output_norm_.Forward(act.x, act.normed);
  return act.normed;
}

}  // namespace ropewalk
