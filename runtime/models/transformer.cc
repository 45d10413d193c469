#include "runtime/models/transformer.h"

#include <utility>

#include "base/trace.h"

namespace ropewalk::models {
namespace {

std::vector<TransformerBlock> LoadBlocks(const DecoderConfig& config, const nn::WeightScope& root,
                                         const nn::Rotation& rotation,
                                         const LoadBlock& load_block) {
  std::vector<TransformerBlock> blocks;
  blocks.reserve(config.layers);
  for (int layer = 0; layer < config.layers; ++layer) {
    blocks.push_back(load_block({config, root / "blk" / layer, layer, rotation}));
  }
  return blocks;
}

}  // namespace

nn::Attention::Parts BlockLoader::Projections(const AttentionStyle& style) const {
  const int head_dim = config.head_dim;
  const int query = config.heads * head_dim;
  const auto load_query = [&](int half) {
    const nn::RowRange halves = {half * head_dim, head_dim, 2 * head_dim, config.heads};
    return nn::Linear(scope / "attn_q", config.width,
                      style.gated ? halves : nn::RowRange::All(query), style.qkv_bias);
  };
  nn::Attention::Parts parts = {
      .query = load_query(0),
      .key = nn::Linear(scope / "attn_k", config.width, config.kv_heads * head_dim, style.qkv_bias),
      .value =
          nn::Linear(scope / "attn_v", config.width, config.kv_heads * head_dim, style.qkv_bias),
      .output = nn::Linear(scope / "attn_output", query, config.width, nn::Bias::kIfPresent),
  };
  if (style.gated) parts.gate = load_query(1);
  if (style.head_norms) {
    parts.query_norm = nn::RmsNorm(scope / "attn_q_norm", head_dim, config.norm_epsilon);
    parts.key_norm = nn::RmsNorm(scope / "attn_k_norm", head_dim, config.norm_epsilon);
  }
  return parts;
}

nn::Attention::Parts BlockLoader::FusedProjections(nn::Bias bias) const {
  const int query = config.heads * config.head_dim;
  const int kv = config.kv_heads * config.head_dim;
  const auto part = [&](int first, int count) {
    return nn::Linear(scope / "attn_qkv", config.width, {first, count, query + 2 * kv}, bias);
  };
  return {part(0, query), part(query, kv), part(query + kv, kv),
          nn::Linear(scope / "attn_output", query, config.width, bias)};
}

std::unique_ptr<nn::Mixer> BlockLoader::MakeAttention(nn::Attention::Parts parts) const {
  const nn::PagedCache cache = scope.needs().AddCache(
      {config.kv_heads, config.head_dim, config.Slides(layer) ? config.window : 0, config.heads});
  return std::make_unique<nn::Attention>(scope.needs(), std::move(parts), cache, rotation);
}

std::unique_ptr<nn::Mixer> BlockLoader::MakeMlp(nn::Mlp::Parts parts) const {
  return std::make_unique<nn::Mlp>(scope.needs(), std::move(parts));
}

nn::Mlp::Parts LoadGatedMlp(const nn::WeightScope& scope, int width, int hidden,
                            const std::string& suffix) {
  return {
      .gate = nn::Linear(scope / ("ffn_gate" + suffix), width, hidden, nn::Bias::kIfPresent),
      .up = nn::Linear(scope / ("ffn_up" + suffix), width, hidden, nn::Bias::kIfPresent),
      .down = nn::Linear(scope / ("ffn_down" + suffix), hidden, width, nn::Bias::kIfPresent),
  };
}

nn::Linear LoadOutput(const DecoderConfig& config, const nn::WeightScope& root,
                      const nn::TokenEmbedding& tokens) {
  if (!root.Has("output.weight") || root.store().IsCopy("token_embd.weight", "output.weight")) {
    return {root.needs(), tokens.table()};
  }
  return {root / "output", config.width, config.vocab_size, nn::Bias::kIfPresent};
}

Transformer::Transformer(const DecoderConfig& config, const nn::WeightScope& root,
                         const LoadBlock& load_block)
    : x_(root.needs().AddScratch(nn::Lifetime::kPass, config.width)[0]),
      normed_(root.needs().AddScratch(nn::Lifetime::kPass, config.width)[0]),
      rotary_(config.rope.dim > 0 ? std::optional(nn::Rotary(config.rope, root)) : std::nullopt),
      blocks_(LoadBlocks(config, root, rotary_ ? rotary_->rotation() : nn::Rotation(), load_block)),
      output_norm_(config.LoadNorm(root / "output_norm")),
      tokens_(root, config.vocab_size, config.width),
      output_(LoadOutput(config, root, tokens_)) {
  if (!rotary_) positions_.emplace(root / "position_embd", config.context, config.width);
  // Even if there are only experts, since a GPU sizes attention's scratch by the widest product.
  root.needs().AddProduct(config.hidden_width);
}

void Transformer::Begin(const nn::Pass& pass) const {
  pass.backend.BeginStep(pass.step);
  tokens_.Forward(pass, pass[x_]);
  if (positions_) positions_->Forward(pass, pass.step.positions, pass[x_], /*add=*/true);
  if (rotary_) rotary_->Prepare(pass);
}

Rows Transformer::Normalize(const nn::Pass& pass, const nn::NormLayer& norm) const {
  norm.Forward(pass, pass[x_], pass[normed_]);
  return pass[normed_];
}

void Transformer::Run(nn::Pass& pass, const TransformerBlock& block, bool last) const {
  const TraceSpan span("Block");
  const auto add = [&](const Branch& branch) {
    branch.mixer->Forward(pass, Normalize(pass, branch.norm), pass[x_], /*add=*/true);
  };
  add(block.attention);
  if (last) pass.KeepOutputRows({x_});
  add(block.mlp);
}

Rows Transformer::Forward(nn::Pass pass) const {
  Begin(pass);
  for (const TransformerBlock& block : blocks_) Run(pass, block, &block == &blocks_.back());
  return Normalize(pass, output_norm_);
}

ModelConfig TransformerOf(ModelSettings& settings, const DecoderConfig& config,
                          const LoadBlock& load_block, std::string_view more) {
  ModelConfig model = config.Summarize(settings, more);
  model.build = [config, load_block](const nn::WeightScope& root) {
    return std::make_unique<Transformer>(config, root, load_block);
  };
  return model;
}

}  // namespace ropewalk::models
