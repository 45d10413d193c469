// Llama 2 and 3, Mistral and SmolLM2, and Qwen2 and Qwen3, which differ from them in details.
#include "runtime/models/llama.h"

#include <algorithm>

#include "runtime/nn/experts.h"

namespace ropewalk::models {
namespace {

ModelConfig ReadLlama(ModelSettings& settings) {
  const DecoderConfig config(settings, {.pairing = RopePairing::kNeighbours});
  return TransformerOf(settings, config, [](const auto& load) { return LoadLlamaBlock(load); });
}

ModelConfig ReadQwen2(ModelSettings& settings) {
  return TransformerOf(settings, DecoderConfig(settings, {}), [](const auto& load) {
    return LoadLlamaBlock(load, {.qkv_bias = nn::Bias::kRequired});
  });
}

template <bool kHasExperts>
ModelConfig ReadQwen3(ModelSettings& settings) {
  DecoderConfig config(settings, {});
  if (kHasExperts) config.ReadExperts(settings);
  return TransformerOf(settings, config,
                       [](const auto& load) { return LoadLlamaBlock(load, {.head_norms = true}); });
}

void TranslateWindow(HfBuilder& out, const Dialect& dialect, uint32_t layers) {
  const formats::HfConfig& config = out.config;
  std::vector<bool> slides = out.LayersOfType("sliding_attention", layers, 1);
  for (uint32_t i = 0; i < layers && config.Texts("layer_types").empty(); ++i) {
    slides[i] = i >= dialect.first_sliding_layer;
  }
  const uint32_t sliding = std::ranges::count(slides, true);
  if (dialect.default_window == 0 || sliding == 0 || config.IsNull("sliding_window")) return;
  const uint32_t window = config.Size("sliding_window", dialect.default_window);
  if (window == formats::HfConfig::kMaxSize) return;
  out.Set("attention.sliding_window", window);
  if (sliding < layers) out.Set("attention.sliding_window_pattern", slides);
}

void AddQwenExperts(HfBuilder& out, uint32_t width) {
  const formats::HfConfig& config = out.config;
  const uint32_t experts = config.Size(
      config.Has("num_local_experts") ? "num_local_experts" : "num_experts", {}, 1, kMaxExperts);
  const uint32_t hidden = config.Size("moe_intermediate_size");
  out.Set("expert_count", experts);
  out.Set("expert_used_count", config.Size("num_experts_per_tok"));
  out.Set("expert_feed_forward_length", hidden);
  out.AddToLayer("mlp.gate", "ffn_gate_inp");
  out.AddExperts("mlp.experts", experts, width, hidden);
}

Dialect WithQwenWindow(const formats::HfConfig& config, Dialect dialect) {
  dialect.default_window = config.Flag("use_sliding_window", false) ? 4096 : 0;
  dialect.first_sliding_layer = config.Size("max_window_layers", 28, 0);
  return dialect;
}

void TranslateLlama(HfBuilder& out) {
  const bool bias = out.config.Flag("attention_bias", false);
  TranslateDialect(out, {.defaults = {.context = 2048},
                         .pairs_neighbours = true,
                         .qkv_bias = bias,
                         .output_bias = bias,
                         .mlp_bias = out.config.Flag("mlp_bias", false)});
}

void TranslateMistral(HfBuilder& out) {
  TranslateDialect(
      out, {.defaults = {.context = 131072}, .pairs_neighbours = true, .default_window = 4096});
}

void TranslateQwen2(HfBuilder& out) {
  TranslateDialect(out,
                   WithQwenWindow(out.config, {.defaults = {.context = 32768}, .qkv_bias = true}));
}

void TranslateQwen3(HfBuilder& out) {
  const bool bias = out.config.Flag("attention_bias", false);
  TranslateDialect(out,
                   WithQwenWindow(out.config, {.defaults = {.context = 32768, .head_size = 128},
                                               .qkv_bias = bias,
                                               .output_bias = bias,
                                               .qk_norm = true}));
}

void TranslateQwen3Moe(HfBuilder& out) {
  const formats::HfConfig& config = out.config;
  config.Allow("decoder_sparse_step", {"1"});
  config.Allow("mlp_only_layers", {"[]"});
  if (!config.Flag("norm_topk_prob", false)) {
    config.Fail(Unimplemented("norm_topk_prob false is not supported"));
  }
  const bool bias = config.Flag("attention_bias", false);
  TranslateDialect(out, {.defaults = {.context = 32768},
                         .qkv_bias = bias,
                         .output_bias = bias,
                         .qk_norm = true,
                         .default_window = config.Flag("use_sliding_window", false) ? 4096U : 0,
                         .experts = true});
}

}  // namespace

TransformerBlock LoadLlamaBlock(const BlockLoader& load, const AttentionStyle& style) {
  const DecoderConfig& config = load.config;
  TransformerBlock block = {{load.Norm("attn_norm"), load.MakeAttention(load.Projections(style))},
                            {load.Norm("ffn_norm")}};
  if (config.experts.count > 0) {
    block.mlp.mixer = std::make_unique<nn::Experts>(load.scope, config.width, config.experts);
  } else {
    block.mlp.mixer = load.MakeMlp(LoadGatedMlp(load.scope, config.width, config.hidden_width));
  }
  return block;
}

HfSizes TranslateDialect(HfBuilder& out, const Dialect& dialect) {
  const formats::HfConfig& config = out.config;
  out.BeginDecoder();
  config.Allow("hidden_act", {R"("silu")", R"("swish")"});
  const HfSizes sizes = out.SetSizes(dialect.defaults);
  out.Set("feed_forward_length", config.Size("intermediate_size"));
  TranslateRope(out, RopeSection(config), sizes, dialect.rope);
  TranslateWindow(out, dialect, sizes.layers);

  for (out.layer = 0; out.layer < sizes.layers; ++out.layer) {
    out.AddToLayer("input_layernorm", "attn_norm");
    if (dialect.fused) {
      out.AddToLayer("self_attn.qkv_proj", "attn_qkv");
    } else {
      out.AddQkv(dialect.qkv_bias, dialect.pairs_neighbours ? &sizes : nullptr);
    }
    if (dialect.qk_norm) {
      out.AddToLayer("self_attn.q_norm", "attn_q_norm");
      out.AddToLayer("self_attn.k_norm", "attn_k_norm");
    }
    out.AddToLayer("self_attn.o_proj", "attn_output", dialect.output_bias);
    out.AddToLayer("post_attention_layernorm", "ffn_norm");
    if (dialect.experts) {
      AddQwenExperts(out, sizes.width);
      continue;
    }
    if (!dialect.fused) out.AddToLayer("mlp.gate_proj", "ffn_gate", dialect.mlp_bias);
    out.AddToLayer(dialect.fused ? "mlp.gate_up_proj" : "mlp.up_proj", "ffn_up", dialect.mlp_bias);
    out.AddToLayer("mlp.down_proj", "ffn_down", dialect.mlp_bias);
  }
  out.Add({"norm", "output_norm"}, false);
  return sizes;
}

extern const Family kLlama = {
    "llama",
    ReadLlama,
    {{"llama", "LlamaForCausalLM", "LlamaModel", TranslateLlama},
     {"mistral", "MistralForCausalLM", "MistralModel", TranslateMistral}}};
extern const Family kQwen2 = {
    "qwen2", ReadQwen2, {{"qwen2", "Qwen2ForCausalLM", "Qwen2Model", TranslateQwen2}}};
extern const Family kQwen3 = {
    "qwen3", ReadQwen3<false>, {{"qwen3", "Qwen3ForCausalLM", "Qwen3Model", TranslateQwen3}}};
extern const Family kQwen3Moe = {
    "qwen3moe",
    ReadQwen3<true>,
    {{"qwen3_moe", "Qwen3MoeForCausalLM", "Qwen3MoeModel", TranslateQwen3Moe}}};

}  // namespace ropewalk::models
