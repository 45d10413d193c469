// Qwen3.5 and its successors: Gated DeltaNet in most layers and gated attention in the rest, each
// followed by an MLP, or by experts beside a shared one.
#include <algorithm>
#include <array>
#include <climits>
#include <vector>

#include "runtime/models/family.h"
#include "runtime/models/transformer.h"
#include "runtime/nn/experts.h"
#include "runtime/nn/mixers.h"

namespace ropewalk::models {
namespace {

nn::DeltaNetShape ReadDeltaNet(ModelSettings& settings) {
  nn::DeltaNetShape shape;
  StateLayout& state = shape.state;
  state.taps = settings.Count("ssm.conv_kernel", 1, kMaxDeltaTaps);
  state.head_dim = settings.Count("ssm.state_size", 32, kMaxDeltaHeadDim);
  state.heads = settings.Count("ssm.time_step_rank", 1, kMaxHeads);
  shape.key_heads = settings.Count("ssm.group_count", 1, state.heads);
  if (state.head_dim % 32 != 0) {
    settings.Fail(Unimplemented("{} is {}, but must be a multiple of 32",
                                settings.Key("ssm.state_size"), state.head_dim));
  }
  settings.Count("ssm.inner_size", shape.value_width(), shape.value_width());
  return shape;
}

struct Qwen35Config : DecoderConfig {
  Qwen35Config(ModelSettings& settings, bool has_experts) : DecoderConfig(settings, {}) {
    if (has_experts) {
      hidden_width = settings.Count("expert_shared_feed_forward_length", 1, kMaxWidth);
      ReadExperts(settings);
    }
    draft_layers = settings.Count("nextn_predict_layers", 0, layers - 1, 0);
    const int interval = settings.Count("full_attention_interval", 1, kMaxWidth, 4);
    recurrent = settings.Pattern("attention.recurrent_layers", layers, interval);
    layers -= draft_layers;
    std::fill(recurrent.begin() + layers, recurrent.end(), false);
    if (std::ranges::count(recurrent, true) == layers ||
        settings.Count("attention.sliding_window", 0, INT_MAX, 0) > 0) {
      settings.Fail(
          Unimplemented("a {} model needs a layer of full attention, and no sliding window",
                        settings.architecture()));
    }
    delta_net = ReadDeltaNet(settings);
  }

  int draft_layers = 0;         // which follow the others in the file
  std::vector<bool> recurrent;  // for each of both
  nn::DeltaNetShape delta_net;
};

// Experts, and an MLP for every token, whose output the sigmoid of a gate multiplies.
class SharedAndRouted final : public nn::Mixer {
 public:
  SharedAndRouted(const DecoderConfig& config, const nn::WeightScope& scope)
      : shared_(scope.needs(), LoadGatedMlp(scope, config.width, config.hidden_width, "_shexp")),
        routed_(scope, config.width, config.experts),
        gate_(scope / "ffn_gate_inp_shexp", config.width, 1, nn::Bias::kNone),
        scratch_(scope.needs().AddScratch(nn::Lifetime::kBranch, 1, config.width)) {}

  void Forward(const nn::Pass& pass, Rows x, Rows out, bool add) const override {
    const auto [opening, shared] = pass[scratch_];
    routed_.Forward(pass, x, out, add);
    gate_.Forward(pass, x, opening);
    shared_.Forward(pass, x, shared, /*add=*/false);
    pass.backend.ApplyPointwise(shared, {Pointwise::kTimesSigmoid}, opening);
    pass.backend.ApplyPointwise(out, {Pointwise::kAddScaled}, shared);
  }

 private:
  nn::Mlp shared_;
  nn::Experts routed_;
  nn::Linear gate_;
  std::array<nn::Scratch, 2> scratch_;
};

TransformerBlock LoadQwen35Block(const Qwen35Config& config, const BlockLoader& load) {
  const int width = config.width;
  return {{load.Norm("attn_norm"),
           config.recurrent[load.layer]
               ? std::make_unique<nn::DeltaNet>(load.scope, width, config.delta_net,
                                                config.norm_epsilon)
               : load.MakeAttention(load.Projections({.head_norms = true, .gated = true}))},
          {load.Norm("post_attention_norm"),
           config.experts.count > 0
               ? std::make_unique<SharedAndRouted>(config, load.scope)
               : load.MakeMlp(LoadGatedMlp(load.scope, width, config.hidden_width))}};
}

// A further block, whose input is mixed from a final state and the token that follows it.
struct PredictionHead {
  TransformerBlock block;
  nn::NormLayer token_norm, state_norm;
  nn::Linear from_token, from_state;
  nn::NormLayer output_norm;
  nn::Scratch states;  // of every row
};

PredictionHead LoadPredictionHead(const Qwen35Config& config, const BlockLoader& load) {
  nn::WeightStore& store = load.scope.store();
  // One matrix takes the token and the state side by side.
  const auto half = [&](int which) {
    return nn::Linear(
        store.needs(),
        store.LoadHalfOfColumns(load.scope.Name("nextn.eh_proj.weight"), config.width, which));
  };
  // Drafts change no output, so they leave the fingerprint alone.
  const uint64_t hash = store.hash();
  PredictionHead head = {LoadQwen35Block(config, load),
                         load.Norm("nextn.enorm"),
                         load.Norm("nextn.hnorm"),
                         half(0),
                         half(1),
                         load.Norm("nextn.shared_head_norm"),
                         store.needs().AddScratch(nn::Lifetime::kPass, config.width)[0]};
  store.RestoreHash(hash);
  return head;
}

class Qwen35 final : public Transformer {
 public:
  Qwen35(const Qwen35Config& config, const nn::WeightScope& root, bool predicts)
      : Transformer(config, root, [&](const auto& load) { return LoadQwen35Block(config, load); }) {
    const nn::WeightScope blocks = root / "blk";
    const int first = config.layers;
    if (predicts) {
      head_ = LoadPredictionHead(config, {config, blocks / first, first, rotary_->rotation()});
    }
    for (int i = 0; i < config.draft_layers; ++i)
      root.store().Skip((blocks / (first + i)).Name(""));
  }

  Rows Forward(nn::Pass pass) const override {
    if (!head_) return Transformer::Forward(pass);
    Begin(pass);
    for (const TransformerBlock& block : blocks_) Run(pass, block, /*last=*/false);
    output_norm_.Forward(pass, pass[x_], pass[head_->states]);
    pass.KeepOutputRows({x_});
    return Normalize(pass, output_norm_);
  }

  Rows Predict(nn::Pass pass) const override {
    const Rows x = pass[x_];
    const Rows normed = pass[normed_];
    pass.backend.BeginStep(pass.step);
    tokens_.Forward(pass, normed);
    head_->token_norm.Forward(pass, normed, normed);
    head_->from_token.Forward(pass, normed, x);
    head_->state_norm.Forward(pass, pass[head_->states], normed);
    head_->from_state.Forward(pass, normed, x, Epilogue::kAdd);
    Run(pass, head_->block, /*last=*/true);
    head_->output_norm.Forward(pass, pass[x_], pass[head_->states]);
    return pass[head_->states];
  }

 private:
  std::optional<PredictionHead> head_;
};

template <bool kHasExperts>
ModelConfig ReadQwen35(ModelSettings& settings) {
  const Qwen35Config config(settings, kHasExperts);
  ModelConfig model = config.Summarize(settings);
  // A state has seen every token, and cannot forget some.
  model.can_shift = false;
  model.predicts = settings.choices().predicts && config.draft_layers > 0 &&
                   settings.HasTensor(fmt::format("blk.{}.nextn.eh_proj.weight", config.layers));
  model.build = [config, predicts = model.predicts](const nn::WeightScope& root) {
    return std::make_unique<Qwen35>(config, root, predicts);
  };
  return model;
}

struct DeltaSizes {
  int64_t key_heads, heads, head_size, taps;

  // A folder has each key head's value heads side by side. In GGUF the key heads take turns.
  // Heads start at `first`, and are `size` apart.
  formats::Rearrangement::IndexMap HeadOrder(int64_t size, int64_t first = 0) const {
    return [*this, size, first](int64_t index) {
      if (index < first) return index;
      const int64_t head = (index - first) / size;
      return index + (head % key_heads * (heads / key_heads) + head / key_heads - head) * size;
    };
  }
};

DeltaSizes SetDeltaSizes(HfBuilder& out) {
  const formats::HfConfig& config = out.config;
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
                            const formats::Rearrangement::IndexMap& order) {
    out.Map(from, to, formats::Rearrangement{{rows, width}, {rows, width}, order});
  };
  const formats::Rearrangement::IndexMap mixed_order = sizes.HeadOrder(sizes.head_size, keys);
  add_rows("linear_attn.in_proj_qkv.weight", "attn_qkv.weight", keys + values, mixed_order);
  add_rows("linear_attn.in_proj_z.weight", "attn_gate.weight", values,
           sizes.HeadOrder(sizes.head_size));
  add_rows("linear_attn.in_proj_a.weight", "ssm_alpha.weight", sizes.heads, sizes.HeadOrder(1));
  add_rows("linear_attn.in_proj_b.weight", "ssm_beta.weight", sizes.heads, sizes.HeadOrder(1));
  out.Map("linear_attn.conv1d.weight", "ssm_conv1d.weight",
          formats::Rearrangement{.source_shape = {keys + values, 1, sizes.taps},
                                 .shape = {keys + values, sizes.taps},
                                 .row = mixed_order,
                                 .as_floats = true});
  formats::Rearrangement each_head = {
      .source_shape = {sizes.heads}, .shape = {sizes.heads}, .column = sizes.HeadOrder(1)};
  out.Map("linear_attn.dt_bias", "ssm_dt.bias", each_head);
  each_head.convert = [](float x) { return -BoundedExp(x); };
  out.Map("linear_attn.A_log", "ssm_a", each_head);
  out.AddToLayer("linear_attn.norm", "ssm_norm");
  out.Map("linear_attn.out_proj.weight", "ssm_out.weight",
          formats::Rearrangement{.source_shape = {width, values},
                                 .shape = {width, values},
                                 .column = sizes.HeadOrder(sizes.head_size)});
}

void AddGatedAttention(HfBuilder& out, int64_t head_size) {
  const bool bias = out.config.Flag("attention_bias", false);
  out.AddQkv(bias);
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

void TranslateQwen35(HfBuilder& out) {
  const formats::HfConfig& config = out.config;
  out.BeginDecoder();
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
  out.model.prediction_head = "mtp.fc.weight";
  out.model.unused = {"mtp."};
}

}  // namespace

extern const Family kQwen35 = {
    "qwen35",
    ReadQwen35<false>,
    {{"qwen3_5_text", "Qwen3_5ForCausalLM", "Qwen3_5TextModel", TranslateQwen35},
     {"qwen3_5", "Qwen3_5ForConditionalGeneration", "Qwen3_5Model", TranslateQwen35, true}}};
extern const Family kQwen35Moe = {
    "qwen35moe",
    ReadQwen35<true>,
    {{"qwen3_5_moe_text", "Qwen3_5MoeForCausalLM", "Qwen3_5MoeTextModel", TranslateQwen35},
     {"qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration", "Qwen3_5MoeModel", TranslateQwen35,
      true}}};

}  // namespace ropewalk::models
