// gpt-oss: attention with sinks in every second layer's window, and a mixture of experts.
#include <utility>

#include "runtime/models/family.h"
#include "runtime/models/transformer.h"
#include "runtime/nn/experts.h"

namespace ropewalk::models {
namespace {

TransformerBlock LoadGptOssBlock(const BlockLoader& load) {
  const DecoderConfig& config = load.config;
  nn::Attention::Parts attention = load.Projections();
  attention.sinks = load.scope.store().LoadVector(load.scope.Name("attn_sinks.weight"),
                                                  nn::RowRange::All(config.heads));
  return {
      {load.Norm("attn_norm"), load.MakeAttention(std::move(attention))},
      {load.Norm("post_attention_norm"),
       std::make_unique<nn::Experts>(load.scope, config.width, config.experts, Gating::kClamped)}};
}

ModelConfig ReadGptOss(ModelSettings& settings) {
  DecoderConfig config(settings, {.window_period = 2});
  // Its files do not say that YaRN's ramp starts and ends between frequencies.
  config.rope.truncate = settings.Flag("rope.scaling.yarn_truncate", false);
  config.ReadExperts(settings);
  return TransformerOf(settings, config, LoadGptOssBlock);
}

// The gate and the up projection take turns, row by row.
void AddInterleavedExperts(HfBuilder& out, int64_t count, int64_t width, int64_t hidden) {
  const auto add_matrix = [&](const char* from, const std::string& to,
                              formats::Rearrangement form) {
    for (const auto storage :
         {formats::Rearrangement::kMxfp4, formats::Rearrangement::kTransposed}) {
      form.storage = storage;
      out.Map(from, to + ".weight", form);
    }
  };
  for (const int half : {0, 1}) {
    const std::string name = half == 0 ? "ffn_gate_exps" : "ffn_up_exps";
    const auto alternate = [half](int64_t index) { return 2 * index + half; };
    add_matrix("mlp.experts.gate_up_proj", name,
               {{count, 2 * hidden, width}, {count, hidden, width}, alternate});
    out.Map("mlp.experts.gate_up_proj_bias", name + ".bias",
            formats::Rearrangement{.source_shape = {count, 2 * hidden},
                                   .shape = {count, hidden},
                                   .column = alternate,
                                   .as_floats = true});
  }
  add_matrix("mlp.experts.down_proj", "ffn_down_exps",
             {{count, width, hidden}, {count, width, hidden}});
  out.Map("mlp.experts.down_proj_bias", "ffn_down_exps.bias",
          formats::Rearrangement{
              .source_shape = {count, width}, .shape = {count, width}, .as_floats = true});
}

void TranslateGptOss(HfBuilder& out) {
  const formats::HfConfig& config = out.config;
  out.BeginDecoder({}, "mxfp4");
  config.Allow("swiglu_limit", {"7.0", "7"});
  config.Allow("swiglu_alpha", {"1.702"});
  const HfSizes sizes =
      out.SetSizes({.context = 131072, .kv_heads = 8, .head_size = 64, .epsilon = 1e-5F});
  const uint32_t hidden = config.Size("intermediate_size", {}, 1, kMaxHfSize);
  const uint32_t experts = config.Size("num_local_experts", {}, 1, kMaxExperts);
  out.Set("feed_forward_length", hidden);
  out.Set("expert_feed_forward_length", hidden);
  out.Set("expert_count", experts);
  out.Set("expert_used_count", config.Size("num_experts_per_tok", 4));
  out.Set("attention.sliding_window", config.Size("sliding_window", 128));
  out.Set("attention.sliding_window_pattern",
          out.LayersOfType("sliding_attention", sizes.layers, 2));
  if (!config.Has("rope_scaling") && !config.Has("rope_parameters")) {
    config.Fail(InvalidArgument("there is neither rope_parameters nor rope_scaling"));
  }
  const formats::HfConfig rope = RopeSection(config);
  TranslateRope(out, rope, sizes, {.base = 150000});
  out.Set("rope.scaling.yarn_truncate", rope.Flag("truncate", true));

  const bool bias = config.Flag("attention_bias", true);
  for (out.layer = 0; out.layer < sizes.layers; ++out.layer) {
    out.AddToLayer("input_layernorm", "attn_norm");
    out.AddQkv(bias);
    out.AddToLayer("self_attn.o_proj", "attn_output", bias);
    out.Map("self_attn.sinks", "attn_sinks.weight");
    out.AddToLayer("post_attention_layernorm", "post_attention_norm");
    out.AddToLayer("mlp.router", "ffn_gate_inp", /*bias=*/true);
    AddInterleavedExperts(out, experts, sizes.width, hidden);
  }
  out.Add({"norm", "output_norm"}, false);
}

}  // namespace

extern const Family kGptOss = {
    "gpt-oss", ReadGptOss, {{"gpt_oss", "GptOssForCausalLM", "GptOssModel", TranslateGptOss}}};

}  // namespace ropewalk::models
