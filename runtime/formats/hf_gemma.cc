#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "kernels/experts.h"
#include "runtime/formats/hf_builder.h"
#include "runtime/formats/hf_rope.h"

namespace ropewalk {
namespace {

constexpr HfSizes kGemmaDefaults = {.context = 131072, .heads = 8, .kv_heads = 4, .head_size = 256};
constexpr std::pair<const char*, const char*> kGemmaNorms[] = {
    {"input_layernorm", "attn_norm"},
    {"post_attention_layernorm", "post_attention_norm"},
    {"pre_feedforward_layernorm", "ffn_norm"},
    {"post_feedforward_layernorm", "post_ffw_norm"}};

void SetGemmaBasics(HfBuilder& out, const std::vector<bool>& slides, uint32_t default_window) {
  const HfConfig& config = out.config;
  config.Allow("hidden_activation", {R"("gelu_pytorch_tanh")"});
  config.Allow("attn_logit_softcapping", {});
  config.Allow("use_bidirectional_attention", {"false", R"("vision")"});
  out.Set("attention.sliding_window", config.Size("sliding_window", default_window));
  out.Set("attention.sliding_window_pattern", slides);
  const HfConfig rope = config.Section("rope_parameters").Section("sliding_attention");
  rope.Allow("rope_type", {R"("default")"});
  out.Set("rope.freq_base_swa",
          rope.Positive("rope_theta", config.Positive("rope_local_base_freq", 10000)));
  if (config.Has("final_logit_softcapping")) {
    out.Set("final_logit_softcapping", config.Positive("final_logit_softcapping"));
  }
}

// Only a share of the frequencies turn. The others are divided away.
void SetProportionalRope(HfBuilder& out, uint32_t head_size) {
  const HfConfig rope = out.config.Section("rope_parameters").Section("full_attention");
  rope.Allow("rope_type", {R"("proportional")"});
  rope.Allow("factor", {"1.0", "1"});
  const float share = rope.Positive("partial_rotary_factor", rope.Has("rope_type") ? 1 : 0.25F);
  std::vector<float> divisors(head_size / 2, 1e30F);
  std::fill_n(divisors.begin(), static_cast<size_t>(std::min(share, 1.0F) * head_size / 2), 1.0F);
  out.Set("rope.freq_base", rope.Positive("rope_theta", 1e6));
  out.Set("rope.dimension_count", head_size);
  out.model.computed.push_back({"rope_freqs.weight", divisors});
}

// Sets the heads of the layers that see everything, beside those of the sliding ones.
void SetGlobalHeads(HfBuilder& out, const HfSizes& sizes, const std::vector<bool>& slides) {
  const HfConfig& config = out.config;
  constexpr uint32_t kLargestHead = 4096;
  uint32_t head_size = config.Size("global_head_dim", 512, 2, kLargestHead);
  uint32_t kv_heads = config.Flag("attention_k_eq_v", false)
                          ? config.Size("num_global_key_value_heads", sizes.kv_heads)
                          : sizes.kv_heads;
  if (config.Has("per_layer_config")) {
    // Its keys are as wide as the last layer's number, and that layer sees everything.
    const std::string last = std::to_string(sizes.layers - 1);
    const HfConfig own = config.Section("per_layer_config").Section(last.c_str());
    head_size = own.Size("head_dim", std::min(sizes.head_size, kLargestHead), 2, kLargestHead);
    kv_heads = own.Size("num_key_value_heads", sizes.kv_heads);
  }
  std::vector<uint32_t> each_layer;
  each_layer.reserve(slides.size());
  for (const bool sliding : slides) each_layer.push_back(sliding ? sizes.kv_heads : kv_heads);
  out.Set("attention.head_count_kv", each_layer);
  out.Set("attention.key_length", head_size);
  out.Set("attention.value_length", head_size);
  out.Set("attention.key_length_swa", sizes.head_size);
  out.Set("attention.value_length_swa", sizes.head_size);
  out.Set("rope.dimension_count_swa", sizes.head_size);
  SetProportionalRope(out, head_size);
}

void AddGemmaExperts(HfBuilder& out, int64_t width) {
  const uint32_t experts = out.config.Size("num_experts", {}, 1, kMaxExperts);
  const uint32_t hidden = out.config.Size("moe_intermediate_size");
  out.Set("expert_count", experts);
  out.Set("expert_used_count", out.config.Size("top_k_experts"));
  out.Set("expert_feed_forward_length", hidden);
  out.AddToLayer("router.proj", "ffn_gate_inp");
  out.Map("router.scale", "ffn_gate_inp.scale");
  out.Map("router.per_expert_scale", "ffn_down_exps.scale");
  out.AddToLayer("pre_feedforward_layernorm_2", "pre_ffw_norm_2");
  out.AddToLayer("post_feedforward_layernorm_1", "post_ffw_norm_1");
  out.AddToLayer("post_feedforward_layernorm_2", "post_ffw_norm_2");
  out.AddExperts("experts", experts, width, hidden);
}

void AddGemma4Attention(HfBuilder& out, bool slides, bool stores) {
  const bool bias = out.config.Flag("attention_bias", false);
  out.AddToLayer("self_attn.q_proj", "attn_q", bias);
  out.AddToLayer("self_attn.q_norm", "attn_q_norm");
  out.AddToLayer("self_attn.o_proj", "attn_output", bias);
  if (!stores) {
    for (const char* unused : {"k_", "v_"}) {
      out.model.unused.push_back(fmt::format("layers.{}.self_attn.{}", out.layer, unused));
    }
    return;
  }
  out.AddToLayer("self_attn.k_proj", "attn_k", bias);
  out.AddToLayer("self_attn.k_norm", "attn_k_norm");
  if (slides || !out.config.Flag("attention_k_eq_v", false)) {
    out.AddToLayer("self_attn.v_proj", "attn_v", bias);
  }
}

// The unified models have neither inputs for each layer nor experts.
void AddGemma4(HfBuilder& out, bool unified) {
  const HfConfig& config = out.config;
  HfSizes defaults = kGemmaDefaults;
  if (unified) defaults.context = 262144;
  const HfSizes sizes = out.SetSizes(defaults);
  std::vector<bool> slides = out.LayersOfType("sliding_attention", sizes.layers, 6);
  slides.back() = false;
  SetGemmaBasics(out, slides, unified ? 1024 : 512);
  SetGlobalHeads(out, sizes, slides);
  const uint32_t shared = config.Size("num_kv_shared_layers", 0, 0, sizes.layers - 1);
  const uint32_t input_width = unified ? 0 : config.Size("hidden_size_per_layer_input", 256, 0);
  out.Set("attention.shared_kv_layers", shared);
  out.Set("embedding_length_per_layer_input", input_width);

  const uint32_t hidden = config.Size("intermediate_size", {}, 1, kMaxHfSize);
  std::vector<uint32_t> hidden_widths;
  for (out.layer = 0; out.layer < sizes.layers; ++out.layer) {
    const bool stores = out.layer + shared < sizes.layers;
    hidden_widths.push_back(!stores && config.Flag("use_double_wide_mlp", false) ? 2 * hidden
                                                                                 : hidden);
    for (const auto& [from, to] : kGemmaNorms) out.AddToLayer(from, to);
    AddGemma4Attention(out, slides[out.layer], stores);
    out.AddMlp("mlp");
    out.Map("layer_scalar", "layer_output_scale.weight");
    if (!unified && config.Flag("enable_moe_block", false)) AddGemmaExperts(out, sizes.width);
    if (input_width == 0) continue;
    out.AddToLayer("per_layer_input_gate", "inp_gate");
    out.AddToLayer("per_layer_projection", "proj");
    out.AddToLayer("post_per_layer_input_norm", "post_norm");
  }
  out.Set("feed_forward_length", hidden_widths);
  out.Add({"norm", "output_norm"}, false);
  if (input_width == 0) return;
  out.Add({"embed_tokens_per_layer", "per_layer_token_embd"}, false);
  out.Add({"per_layer_model_projection", "per_layer_model_proj"}, false);
  out.Add({"per_layer_projection_norm", "per_layer_proj_norm"}, false);
}

}  // namespace

void TranslateGemma3(HfBuilder& out) {
  const HfConfig& config = out.config;
  const HfSizes sizes = out.SetSizes(kGemmaDefaults);
  const uint32_t period = config.Size("sliding_window_pattern", 6);
  SetGemmaBasics(out, out.LayersOfType("sliding_attention", sizes.layers, period), 4096);
  out.Set("feed_forward_length", config.Size("intermediate_size"));
  out.Set("attention.scale", 1 / std::sqrt(config.Positive("query_pre_attn_scalar", 256)));
  const HfConfig rope = config.Has("rope_scaling") ? config.Section("rope_scaling")
                                                   : RopeSection(config).Section("full_attention");
  TranslateRope(out, rope, sizes, {.base = 1e6});

  const bool bias = config.Flag("attention_bias", false);
  for (out.layer = 0; out.layer < sizes.layers; ++out.layer) {
    for (const auto& [from, to] : kGemmaNorms) out.AddShiftedNorm(from, to, sizes.width);
    out.AddToLayer("self_attn.q_proj", "attn_q", bias);
    out.AddToLayer("self_attn.k_proj", "attn_k", bias);
    out.AddToLayer("self_attn.v_proj", "attn_v", bias);
    out.AddToLayer("self_attn.o_proj", "attn_output", bias);
    out.AddShiftedNorm("self_attn.q_norm", "attn_q_norm", sizes.head_size);
    out.AddShiftedNorm("self_attn.k_norm", "attn_k_norm", sizes.head_size);
    out.AddMlp("mlp");
  }
  out.MapShiftedNorm("norm.weight", "output_norm.weight", sizes.width);
}

void TranslateGemma4(HfBuilder& out) { AddGemma4(out, /*unified=*/false); }
void TranslateGemma4Unified(HfBuilder& out) { AddGemma4(out, /*unified=*/true); }

}  // namespace ropewalk
