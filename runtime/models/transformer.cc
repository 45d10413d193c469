#include "runtime/models/transformer.h"

#include <utility>

#include "base/trace.h"

namespace ropewalk {

namespace {

void KeepOutputRows(Backend& backend, const Step& step, Activations& act) {
  backend.KeepRows(step.output_rows, act.x);
  act.Resize(static_cast<int>(step.output_rows.size()));
}

}  // namespace

Linear LoadOutput(const ModelConfig& config, const WeightScope& root, const Embedding& tokens) {
  if (!root.Has("output.weight") || root.store().IsCopy("token_embd.weight", "output.weight")) {
    return Linear(tokens);
  }
  return {root / "output", config.width, config.vocab_size, Bias::kIfPresent};
}

Attention LoadAttention(const ModelConfig& config, const WeightScope& scope, int layer,
                        const AttentionStyle& style) {
  const int head_dim = config.head_dim;
  const int query = config.heads * head_dim;
  const auto load_query = [&](int half) {
    const RowRange halves = {half * head_dim, head_dim, 2 * head_dim, config.heads};
    return Linear(scope / "attn_q", config.width, style.gated ? halves : RowRange::All(query),
                  style.qkv_bias);
  };
  Attention attention = {
      .query = load_query(0),
      .key = Linear(scope / "attn_k", config.width, config.kv_heads * head_dim, style.qkv_bias),
      .value = Linear(scope / "attn_v", config.width, config.kv_heads * head_dim, style.qkv_bias),
      .output = Linear(scope / "attn_output", query, config.width, Bias::kIfPresent),
      .pairing = style.pairing,
      .slot = config.kv_slot(layer),
  };
  if (style.gated) attention.gate = load_query(1);
  if (style.head_norms) {
    attention.query_norm = RmsNorm(scope / "attn_q_norm", head_dim, config.norm_epsilon);
    attention.key_norm = RmsNorm(scope / "attn_k_norm", head_dim, config.norm_epsilon);
  }
  return attention;
}

Mlp LoadMlp(const WeightScope& scope, int width, int hidden, const std::string& suffix) {
  return {
      .gate = Linear(scope / ("ffn_gate" + suffix), width, hidden, Bias::kIfPresent),
      .up = Linear(scope / ("ffn_up" + suffix), width, hidden, Bias::kIfPresent),
      .down = Linear(scope / ("ffn_down" + suffix), hidden, width, Bias::kIfPresent),
  };
}

void TransformerBlock::Mix(const Step& step, Activations& act) const {
  mixer_norm.Forward(act.x, act.normed);
  std::visit([&](const auto& layer) { layer.AddTo(step, act); }, mixer);
}

void TransformerBlock::FeedForward(Activations& act) const {
  mlp_norm.Forward(act.x, act.normed);
  if (experts)
    experts->Mix(act.normed, experts->Score(act.normed, act.scores), /*add=*/true, act.x);
  if (!mlp) return;
  if (!mlp_gate) return mlp->AddTo(act.normed, act.hidden, act.x);
  const Rows opening = act.scores.WithWidth(1);
  mlp_gate->Forward(act.normed, opening);
  mlp->Forward(act.normed, act.hidden, act.branch);
  mlp_gate->backend().Change(act.branch, {Pointwise::kTimesSigmoid}, opening);
  mlp_gate->backend().Change(act.x, {Pointwise::kAddScaled}, act.branch);
}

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
                         std::vector<TransformerBlock> blocks, NormLayer output_norm,
                         std::optional<PredictionHead> head)
    : tokens_(root / "token_embd", config.vocab_size, config.width),
      blocks_(std::move(blocks)),
      output_norm_(std::move(output_norm)),
      output_(LoadOutput(config, root, tokens_)),
      head_(std::move(head)) {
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
    rotary_->Prepare(step, act, act.angles);
  }
  for (const TransformerBlock& block : blocks_) {
    const TraceSpan span("Block");
    block.Mix(step, act);
    // The cache is then complete, so only the rows that give logits matter.
    if (&block == &blocks_.back() && !head_) KeepOutputRows(backend, step, act);
    block.FeedForward(act);
  }
  if (head_) {
    output_norm_.Forward(act.x, act.final_states);
    KeepOutputRows(backend, step, act);
  }
  output_norm_.Forward(act.x, act.normed);
  return act.normed;
}

Rows Transformer::Predict(const Step& step, Activations& act) const {
  Backend& backend = output_.backend();
  backend.BeginStep(step);
  act.Resize(step.rows());
  tokens_.Forward(step.token_ids, act.normed);
  head_->token_norm.Forward(act.normed, act.normed);
  head_->from_token.Forward(act.normed, act.x);
  head_->state_norm.Forward(act.final_states, act.normed);
  head_->from_state.AddTo(act.normed, act.x);
  head_->block.Mix(step, act);
  KeepOutputRows(backend, step, act);
  head_->block.FeedForward(act);
  head_->output_norm.Forward(act.x, act.normed);
  return act.normed;
}

}  // namespace ropewalk
