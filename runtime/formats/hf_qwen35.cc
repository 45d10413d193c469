#include "kernels/experts.h"
#include "runtime/formats/hf_builder.h"
#include "runtime/formats/hf_rope.h"

namespace ropewalk {
namespace {

struct DeltaSizes {
  int64_t key_heads, heads, head_size, taps;

  // A folder has each key head's value heads side by side. In GGUF the key heads take turns.
  // Heads start at `first`, and are `size` apart.
  Rearrangement::IndexMap HeadOrder(int64_t size, int64_t first = 0) const {
    return [*this, size, first](int64_t index) {
      if (index < first) return index;
      const int64_t head = (index - first) / size;
      return index + (head % key_heads * (heads / key_heads) + head / key_heads - head) * size;
    };
  }
};

DeltaSizes SetDeltaSizes(HfBuilder& out) {
  const HfConfig& config = out.config;
  const uint32_t key_heads = config.Size("linear_num_key_heads", 16, 1, 1024);
  const uint32_t heads = config.Size("linear_num_value_heads", 32, 1, 1024);
  const uint32_t size = config.Size("linear_key_head_dim", 128, 1, 1024);
  const uint32_t taps = config.Size("linear_conv_kernel_dim", 4, 1, 1024);
  if (config.Size("linear_value_head_dim", 128) != size || heads % key_heads != 0) {
    config.Fail(
        Unimplemented("linear attention needs keys and values of one size, and as many value heads "
                      "for each key head"));
  }
  out.Set("ssm.conv_kernel", taps);
  out.Set("ssm.state_size", size);
  out.Set("ssm.group_count", key_heads);
  out.Set("ssm.time_step_rank", heads);
  out.Set("ssm.inner_size", heads * size);
  return {key_heads, heads, size, taps};
}

void AddDeltaNet(HfBuilder& out, const DeltaSizes& sizes, int64_t width) {
  const int64_t values = sizes.heads * sizes.head_size;
  const int64_t keys = 2 * sizes.key_heads * sizes.head_size;
  const auto add_rows = [&](const char* from, const char* to, int64_t rows,
                            const Rearrangement::IndexMap& order) {
    out.Map(from, to, Rearrangement{{rows, width}, {rows, width}, order});
  };
  const Rearrangement::IndexMap mixed_order = sizes.HeadOrder(sizes.head_size, keys);
  add_rows("linear_attn.in_proj_qkv.weight", "attn_qkv.weight", keys + values, mixed_order);
  add_rows("linear_attn.in_proj_z.weight", "attn_gate.weight", values,
           sizes.HeadOrder(sizes.head_size));
  add_rows("linear_attn.in_proj_a.weight", "ssm_alpha.weight", sizes.heads, sizes.HeadOrder(1));
  add_rows("linear_attn.in_proj_b.weight", "ssm_beta.weight", sizes.heads, sizes.HeadOrder(1));
  out.Map("linear_attn.conv1d.weight", "ssm_conv1d.weight",
          Rearrangement{.source_shape = {keys + values, 1, sizes.taps},
                        .shape = {keys + values, sizes.taps},
                        .row = mixed_order,
                        .as_floats = true});
  Rearrangement each_head = {
      .source_shape = {sizes.heads}, .shape = {sizes.heads}, .column = sizes.HeadOrder(1)};
  out.Map("linear_attn.dt_bias", "ssm_dt.bias", each_head);
  each_head.convert = [](float x) { return -BoundedExp(x); };
  out.Map("linear_attn.A_log", "ssm_a", each_head);
  out.AddToLayer("linear_attn.norm", "ssm_norm");
  out.Map("linear_attn.out_proj.weight", "ssm_out.weight",
          Rearrangement{.source_shape = {width, values},
                        .shape = {width, values},
                        .column = sizes.HeadOrder(sizes.head_size)});
}

void AddGatedAttention(HfBuilder& out, int64_t head_size) {
  const bool bias = out.config.Flag("attention_bias", false);
  out.AddToLayer("self_attn.q_proj", "attn_q", bias);
  out.AddToLayer("self_attn.k_proj", "attn_k", bias);
  out.AddToLayer("self_attn.v_proj", "attn_v", bias);
  out.AddToLayer("self_attn.o_proj", "attn_output", bias);
  out.AddShiftedNorm("self_attn.q_norm", "attn_q_norm", head_size);
  out.AddShiftedNorm("self_attn.k_norm", "attn_k_norm", head_size);
}

// What the head has beyond a layer's usual tensors, which are then looked for in it.
void StartPredictionHead(HfBuilder& out, const HfSizes& sizes) {
  const std::string own = fmt::format("blk.{}.nextn.", sizes.layers);
  out.Set("block_count", sizes.layers + 1);
  out.Set("nextn_predict_layers", uint32_t{1});
  out.Add({"mtp.fc", own + "eh_proj"}, false);
  out.MapShiftedNorm("mtp.pre_fc_norm_embedding.weight", own + "enorm.weight", sizes.width);
  out.MapShiftedNorm("mtp.pre_fc_norm_hidden.weight", own + "hnorm.weight", sizes.width);
  out.MapShiftedNorm("mtp.norm.weight", own + "shared_head_norm.weight", sizes.width);
  out.stored_layer = "mtp.layers.0";
}

}  // namespace

void TranslateQwen35(HfBuilder& out) {
  const HfConfig& config = out.config;
  config.Allow("hidden_act", {R"("silu")", R"("swish")"});
  const HfSizes sizes = out.SetSizes({.context = 32768, .head_size = 256});
  // The sections are for images. Text has the same position in all of them.
  TranslateRope(out, RopeSection(config), sizes, {.share = 0.25, .has_sections = true});
  out.Set("rope.dimension_sections", std::vector<int32_t>{11, 11, 10, 0});
  const DeltaSizes delta = SetDeltaSizes(out);
  const uint32_t interval = config.Size("full_attention_interval", 4, 1, kMaxHfLayers);
  std::vector<bool> recurrent = out.LayersOfType("linear_attention", sizes.layers, interval);
  if (out.has_prediction_head) recurrent.push_back(false);
  out.Set("attention.recurrent_layers", recurrent);

  const bool has_experts = out.model.architecture == "qwen35moe";
  const uint32_t experts = has_experts ? config.Size("num_experts", {}, 1, kMaxExperts) : 0;
  const uint32_t hidden = config.Size(has_experts ? "moe_intermediate_size" : "intermediate_size");
  out.Set(has_experts ? "expert_feed_forward_length" : "feed_forward_length", hidden);
  if (has_experts) {
    out.Set("expert_count", experts);
    out.Set("expert_used_count", config.Size("num_experts_per_tok"));
    out.Set("expert_shared_feed_forward_length", config.Size("shared_expert_intermediate_size"));
  }

  for (out.layer = 0; out.layer < recurrent.size(); ++out.layer) {
    if (out.layer == sizes.layers) StartPredictionHead(out, sizes);
    out.AddShiftedNorm("input_layernorm", "attn_norm", sizes.width);
    recurrent[out.layer] ? AddDeltaNet(out, delta, sizes.width)
                         : AddGatedAttention(out, sizes.head_size);
    out.AddShiftedNorm("post_attention_layernorm", "post_attention_norm", sizes.width);
    out.AddMlp(has_experts ? "mlp.shared_expert" : "mlp", has_experts ? "_shexp" : "");
    if (!has_experts) continue;
    out.AddToLayer("mlp.shared_expert_gate", "ffn_gate_inp_shexp");
    out.AddToLayer("mlp.gate", "ffn_gate_inp");
    out.AddExperts("mlp.experts", experts, sizes.width, hidden);
  }
  out.MapShiftedNorm("norm.weight", "output_norm.weight", sizes.width);
  out.model.unused = {"mtp."};
}

}  // namespace ropewalk
