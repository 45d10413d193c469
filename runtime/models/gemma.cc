// Gemma 3 and 4. Every branch is normalized on its way out as well as in, and most layers slide.
// Gemma 4 may add experts, an embedding for each layer, and last layers with no cache of their own.
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "base/trace.h"
#include "runtime/models/family.h"
#include "runtime/models/transformer.h"
#include "runtime/nn/experts.h"

namespace ropewalk::models {
namespace {

float Root(int size) { return std::sqrt(static_cast<float>(size)); }

struct GemmaConfig : DecoderConfig {
  GemmaConfig(ModelSettings& settings, bool is_gemma4)
      : DecoderConfig(settings, {.window_period = 6, .only_window_differs = false}),
        is_gemma4(is_gemma4) {
    if (is_gemma4) ReadAdditions(settings);
    sliding_kv_heads = ReadKvHeads(settings, /*sliding=*/true);
    const int size = settings.Count("attention.key_length_swa", 2, kMaxHeadDim, head_dim);
    sliding_head_dim = settings.Count("attention.value_length_swa", size, size, size);
    sliding_rope.dim = settings.EvenCount("rope.dimension_count_swa", size, size);
    sliding_rope.base = settings.Number("rope.freq_base_swa", 1, 1e30, 10000);
    // Gemma 3 27B scales by the width over the heads, and its files leave that unsaid.
    const double scale = 1 / std::sqrt(layers == 62 ? 1.0 * width / heads : head_dim);
    score_scale = settings.Number("attention.scale", 1e-6, 1e6, is_gemma4 ? 1 : scale);
    logit_cap = settings.Number("final_logit_softcapping", 0, 1e6, 0);
    settings.Number("attn_logit_softcapping", 0, 0, 0);
  }

  void ReadAdditions(ModelSettings& settings) {
    input_width = settings.Count("embedding_length_per_layer_input", 0, kMaxWidth / layers, 0);
    shared_layers = settings.Count("attention.shared_kv_layers", 0, layers - 1, 0);
    std::array<bool, 2> stored = {};
    for (int layer = 0; layer < layers; ++layer) {
      if (Stores(layer)) stored[Slides(layer)] = true;
      if (stored[Slides(layer)]) continue;
      settings.Fail(InvalidArgument(
          "layer {} shares keys and values, but no earlier layer is of its kind", layer));
    }
    if (settings.Count("expert_count", 0, kMaxExperts, 0) > 0) ReadExperts(settings);
  }

  bool Stores(int layer) const { return layer < layers - shared_layers; }
  nn::Paged CacheOf(int layer) const {
    if (Slides(layer)) return {sliding_kv_heads, sliding_head_dim, window, heads};
    return {kv_heads, head_dim, 0, heads};
  }

  bool is_gemma4;
  int input_width = 0;    // of each layer's own embedding
  int shared_layers = 0;  // the last ones, which read the latest cache of their kind
  int sliding_kv_heads = 0;
  int sliding_head_dim = 0;
  nn::RopeConfig sliding_rope;
  float score_scale = 0;
  float logit_cap = 0;
};

nn::Attention::Parts LoadGemmaAttention(const GemmaConfig& config, const nn::WeightScope& scope,
                                        int layer) {
  const int head_dim = config.CacheOf(layer).head_dim;
  const int kv_width = config.CacheOf(layer).heads * head_dim;
  nn::Attention::Parts parts = {
      .query =
          nn::Linear(scope / "attn_q", config.width, config.heads * head_dim, nn::Bias::kIfPresent),
      .output = nn::Linear(scope / "attn_output", config.heads * head_dim, config.width,
                           nn::Bias::kIfPresent),
      // Attention divides scores by the root of the head's size, which this gain undoes.
      .query_norm = nn::RmsNorm(scope.store(), scope.Name("attn_q_norm.weight"), head_dim,
                                config.norm_epsilon, config.score_scale * Root(head_dim))};
  if (!config.Stores(layer)) {
    for (const char* unused : {"attn_k", "attn_v"}) scope.store().Skip(scope.Name(unused));
    return parts;
  }
  parts.key.emplace(scope / "attn_k", config.width, kv_width, nn::Bias::kIfPresent);
  parts.key_norm = nn::RmsNorm(scope / "attn_k_norm", head_dim, config.norm_epsilon);
  if (!config.is_gemma4 || scope.Has("attn_v.weight")) {
    parts.value.emplace(scope / "attn_v", config.width, kv_width, nn::Bias::kIfPresent);
  }
  if (config.is_gemma4)
    parts.value_norm = nn::RmsNorm(scope.store(), head_dim, config.norm_epsilon);
  return parts;
}

nn::Mlp LoadGemmaMlp(const GemmaConfig& config, const nn::WeightScope& scope, int layer) {
  nn::Mlp::Parts parts = LoadGatedMlp(scope, config.width, config.hidden_widths[layer]);
  parts.gating = Gating::kGelu;
  return {scope.needs(), std::move(parts)};
}

// The residual stream, a branch's input and output, and the embeddings of all layers.
using GemmaRows = std::array<nn::Scratch, 4>;

// Experts beside the MLP. Each of the two has a norm of its own on the way out.
struct GemmaExperts {
  GemmaExperts(const GemmaConfig& config, const nn::WeightScope& scope)
      : router_norm(scope.store(), scope.Name("ffn_gate_inp.scale"), config.width,
                    config.norm_epsilon, 1 / Root(config.width)),
        norm(config.LoadNorm(scope / "pre_ffw_norm_2")),
        experts(scope, config.width, config.experts, Gating::kGelu),
        after_mlp(config.LoadNorm(scope / "post_ffw_norm_1")),
        after_experts(config.LoadNorm(scope / "post_ffw_norm_2")) {}

  // `branch` has the MLP's output.
  void AddTo(const nn::Pass& pass, Rows x, Rows normed, Rows branch) const {
    router_norm.Forward(pass, x, normed);
    experts.Route(pass, normed);
    norm.Forward(pass, x, normed);
    experts.Mix(pass, normed, normed, /*add=*/false);
    after_mlp.Forward(pass, branch, branch);
    after_experts.Forward(pass, normed, normed);
    pass.backend.ApplyPointwise(branch, {Pointwise::kAddScaled}, normed);
  }

  nn::RmsNorm router_norm;
  nn::NormLayer norm;
  nn::Experts experts;
  nn::NormLayer after_mlp, after_experts;
};

// Lets in the layer's own embedding of the token.
struct LayerInputGate {
  nn::Linear gate, output;
  nn::NormLayer after;
  nn::Scratch gated;
  int first_column = 0;  // of that embedding
};

struct GemmaBlock {
  GemmaBlock(const GemmaConfig& config, const nn::WeightScope& scope, int layer,
             const nn::PagedCache& cache, const nn::Rotation& rotation)
      : attention_norm(config.LoadNorm(scope / "attn_norm")),
        attention(scope.needs(), LoadGemmaAttention(config, scope, layer), cache, rotation),
        after_attention(config.LoadNorm(scope / "post_attention_norm")),
        mlp_norm(config.LoadNorm(scope / "ffn_norm")),
        mlp(LoadGemmaMlp(config, scope, layer)),
        after_mlp(config.LoadNorm(scope / "post_ffw_norm")) {
    if (config.experts.count > 0) experts.emplace(config, scope);
    if (const int width = config.input_width; width > 0) {
      input = {nn::Linear(scope / "inp_gate", config.width, width, nn::Bias::kNone),
               nn::Linear(scope / "proj", width, config.width, nn::Bias::kNone),
               config.LoadNorm(scope / "post_norm"),
               scope.needs().AddScratch(nn::Lifetime::kLayer, width)[0], layer * width};
    }
    if (const std::string name = scope.Name("layer_output_scale.weight"); scope.store().Has(name)) {
      for (const float value : scope.store().ReadValues(name, {1})) scale = value;
    }
  }

  static void AddBranch(const nn::Pass& pass, const nn::NormLayer& norm, Rows branch, Rows x) {
    norm.Forward(pass, branch, branch);
    pass.backend.ApplyPointwise(x, {Pointwise::kAddScaled}, branch);
  }

  void Attend(const nn::Pass& pass, const GemmaRows& rows) const {
    const auto [x, normed, branch, inputs] = pass[rows];
    attention_norm.Forward(pass, x, normed);
    attention.Forward(pass, normed, branch, /*add=*/false);
    AddBranch(pass, after_attention, branch, x);
  }

  void FeedForward(const nn::Pass& pass, const GemmaRows& rows) const {
    const auto [x, normed, branch, inputs] = pass[rows];
    mlp_norm.Forward(pass, x, normed);
    mlp.Forward(pass, normed, branch, /*add=*/false);
    if (experts) experts->AddTo(pass, x, normed, branch);
    AddBranch(pass, after_mlp, branch, x);
    if (input) {
      const Rows gated = pass[input->gated];
      input->gate.Forward(pass, x, gated, Epilogue::kGelu);
      pass.backend.ApplyPointwise(gated, {Pointwise::kMultiply, 1, input->first_column}, inputs);
      input->output.Forward(pass, gated, branch);
      AddBranch(pass, input->after, branch, x);
    }
    if (scale != 1) pass.backend.ApplyPointwise(x, {Pointwise::kScale, scale});
  }

  nn::NormLayer attention_norm;
  nn::Attention attention;
  nn::NormLayer after_attention, mlp_norm;
  nn::Mlp mlp;
  nn::NormLayer after_mlp;
  std::optional<GemmaExperts> experts;
  std::optional<LayerInputGate> input;
  float scale = 1;
};

// A token's embedding for each layer: part looked up, and part projected from the main one.
struct LayerInputs {
  LayerInputs(const GemmaConfig& config, const nn::WeightScope& root)
      : width(config.input_width),
        table(root / "per_layer_token_embd", config.vocab_size, config.layers * width),
        projection(root / "per_layer_model_proj", config.width, config.layers * width,
                   nn::Bias::kNone),
        norm(root / "per_layer_proj_norm", width, config.norm_epsilon),
        looked_up(root.needs().AddScratch(nn::Lifetime::kLayer, config.layers * width)[0]) {}

  void Forward(const nn::Pass& pass, Rows x, Rows out) const {
    projection.Forward(pass, x, out);
    pass.backend.ApplyPointwise(out, {Pointwise::kScale, 1 / Root(x.width)});
    norm.Forward(pass, out, out);
    table.Forward(pass, pass.step.token_ids, pass[looked_up]);
    pass.backend.ApplyPointwise(out, {Pointwise::kAddScaled, Root(width)}, pass[looked_up]);
    pass.backend.ApplyPointwise(out, {Pointwise::kScale, 1 / Root(2)});
  }

  int width;
  nn::Embedding table;
  nn::Linear projection;
  nn::RmsNorm norm;
  nn::Scratch looked_up;
};

class Gemma final : public Model {
 public:
  Gemma(const GemmaConfig& config, const nn::WeightScope& root)
      : rows_(root.needs().AddScratch(nn::Lifetime::kPass, config.width, config.width, config.width,
                                      config.layers * config.input_width)),
        tokens_(root, config.vocab_size, config.width, Root(config.width)),
        rotaries_{nn::Rotary(config.rope, root), nn::Rotary(config.sliding_rope, root)},
        output_norm_(config.LoadNorm(root / "output_norm")),
        output_(LoadOutput(config, root, tokens_)),
        last_storing_layer_(config.layers - config.shared_layers - 1),
        logit_cap_(config.logit_cap) {
    if (config.input_width > 0) layer_inputs_.emplace(config, root);
    std::array<nn::PagedCache, 2> latest;
    for (int layer = 0; layer < config.layers; ++layer) {
      const bool slides = config.Slides(layer);
      if (config.Stores(layer)) latest[slides] = root.needs().AddCache(config.CacheOf(layer));
      blocks_.emplace_back(config, root / "blk" / layer, layer, latest[slides],
                           rotaries_[slides].rotation());
    }
  }

  Rows Forward(nn::Pass pass) const override {
    const auto& [x, normed, branch, inputs] = rows_;
    Begin(pass);
    tokens_.Forward(pass, pass[x]);
    if (layer_inputs_) layer_inputs_->Forward(pass, pass[x], pass[inputs]);
    for (int layer = 0; layer < std::ssize(blocks_); ++layer) {
      const TraceSpan span("Block");
      blocks_[layer].Attend(pass, rows_);
      if (layer == last_storing_layer_ && std::ssize(pass.step.output_rows) < pass.step.rows()) {
        pass.KeepOutputRows({x, inputs});
        if (pass.step.rows() == 0) break;
        if (layer + 1 < std::ssize(blocks_)) Begin(pass);
      }
      blocks_[layer].FeedForward(pass, rows_);
    }
    output_norm_.Forward(pass, pass[x], pass[normed]);
    return pass[normed];
  }

  void Logits(const nn::Pass& pass, Rows hidden, Rows logits) const override {
    output_.Forward(pass, hidden, logits);
    if (logit_cap_ > 0) pass.backend.ApplyPointwise(logits, {Pointwise::kSoftCap, logit_cap_});
  }

 private:
  void Begin(const nn::Pass& pass) const {
    pass.backend.BeginStep(pass.step);
    for (const nn::Rotary& rotary : rotaries_) rotary.Prepare(pass);
  }

  GemmaRows rows_;
  nn::TokenEmbedding tokens_;
  std::array<nn::Rotary, 2> rotaries_;  // the second is for the layers that slide
  std::optional<LayerInputs> layer_inputs_;
  std::vector<GemmaBlock> blocks_;
  nn::NormLayer output_norm_;
  nn::Linear output_;
  int last_storing_layer_;
  float logit_cap_;
};

template <int kVersion>
ModelConfig ReadGemma(ModelSettings& settings) {
  const GemmaConfig config(settings, kVersion == 4);
  ModelConfig model =
      config.Summarize(settings, fmt::format(" sliding {} {} {} {} {}", config.sliding_rope.dim,
                                             config.sliding_rope.base, config.shared_layers,
                                             config.score_scale, config.logit_cap));
  model.build = [config](const nn::WeightScope& root) {
    return std::make_unique<Gemma>(config, root);
  };
  return model;
}

constexpr HfSizes kGemmaDefaults = {.context = 131072, .heads = 8, .kv_heads = 4, .head_size = 256};
constexpr std::pair<const char*, const char*> kGemmaNorms[] = {
    {"input_layernorm", "attn_norm"},
    {"post_attention_layernorm", "post_attention_norm"},
    {"pre_feedforward_layernorm", "ffn_norm"},
    {"post_feedforward_layernorm", "post_ffw_norm"}};

void SetGemmaBasics(HfBuilder& out, const std::vector<bool>& slides, uint32_t default_window) {
  const formats::HfConfig& config = out.config;
  config.Allow("hidden_activation", {R"("gelu_pytorch_tanh")"});
  config.Allow("attn_logit_softcapping", {});
  config.Allow("use_bidirectional_attention", {"false", R"("vision")"});
  out.Set("attention.sliding_window", config.Size("sliding_window", default_window));
  out.Set("attention.sliding_window_pattern", slides);
  const formats::HfConfig rope = config.Section("rope_parameters").Section("sliding_attention");
  rope.Allow("rope_type", {R"("default")"});
  out.Set("rope.freq_base_swa",
          rope.Positive("rope_theta", config.Positive("rope_local_base_freq", 10000)));
  if (config.Has("final_logit_softcapping")) {
    out.Set("final_logit_softcapping", config.Positive("final_logit_softcapping"));
  }
}

// Only a share of the frequencies turn. The others are divided away.
void SetProportionalRope(HfBuilder& out, uint32_t head_size) {
  const formats::HfConfig rope = out.config.Section("rope_parameters").Section("full_attention");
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
  const formats::HfConfig& config = out.config;
  constexpr uint32_t kLargestHead = 4096;
  uint32_t head_size = config.Size("global_head_dim", 512, 2, kLargestHead);
  uint32_t kv_heads = config.Flag("attention_k_eq_v", false)
                          ? config.Size("num_global_key_value_heads", sizes.kv_heads)
                          : sizes.kv_heads;
  if (config.Has("per_layer_config")) {
    // Its keys are as wide as the last layer's number, and that layer sees everything.
    const std::string last = std::to_string(sizes.layers - 1);
    const formats::HfConfig own = config.Section("per_layer_config").Section(last.c_str());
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
template <bool kUnified>
void TranslateGemma4(HfBuilder& out) {
  const formats::HfConfig& config = out.config;
  out.BeginDecoder();
  HfSizes defaults = kGemmaDefaults;
  if (kUnified) defaults.context = 262144;
  const HfSizes sizes = out.SetSizes(defaults);
  std::vector<bool> slides = out.LayersOfType("sliding_attention", sizes.layers, 6);
  slides.back() = false;
  SetGemmaBasics(out, slides, kUnified ? 1024 : 512);
  SetGlobalHeads(out, sizes, slides);
  const uint32_t shared = config.Size("num_kv_shared_layers", 0, 0, sizes.layers - 1);
  const uint32_t input_width = kUnified ? 0 : config.Size("hidden_size_per_layer_input", 256, 0);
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
    if (!kUnified && config.Flag("enable_moe_block", false)) AddGemmaExperts(out, sizes.width);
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

void TranslateGemma3(HfBuilder& out) {
  const formats::HfConfig& config = out.config;
  out.BeginDecoder(262208);
  const HfSizes sizes = out.SetSizes(kGemmaDefaults);
  const uint32_t period = config.Size("sliding_window_pattern", 6);
  SetGemmaBasics(out, out.LayersOfType("sliding_attention", sizes.layers, period), 4096);
  out.Set("feed_forward_length", config.Size("intermediate_size"));
  out.Set("attention.scale", 1 / std::sqrt(config.Positive("query_pre_attn_scalar", 256)));
  const formats::HfConfig rope = config.Has("rope_scaling")
                                     ? config.Section("rope_scaling")
                                     : RopeSection(config).Section("full_attention");
  TranslateRope(out, rope, sizes, {.base = 1e6});

  const bool bias = config.Flag("attention_bias", false);
  for (out.layer = 0; out.layer < sizes.layers; ++out.layer) {
    for (const auto& [from, to] : kGemmaNorms) out.AddShiftedNorm(from, to, sizes.width);
    out.AddQkv(bias);
    out.AddToLayer("self_attn.o_proj", "attn_output", bias);
    out.AddShiftedNorm("self_attn.q_norm", "attn_q_norm", sizes.head_size);
    out.AddShiftedNorm("self_attn.k_norm", "attn_k_norm", sizes.head_size);
    out.AddMlp("mlp");
  }
  out.MapShiftedNorm("norm.weight", "output_norm.weight", sizes.width);
}

}  // namespace

extern const Family kGemma3 = {
    "gemma3",
    ReadGemma<3>,
    {{"gemma3_text", "Gemma3ForCausalLM", "Gemma3TextModel", TranslateGemma3},
     {"gemma3", "Gemma3ForConditionalGeneration", "Gemma3Model", TranslateGemma3, true}}};
extern const Family kGemma4 = {
    "gemma4",
    ReadGemma<4>,
    {{"gemma4_text", "Gemma4ForCausalLM", "Gemma4TextModel", TranslateGemma4<false>},
     {"gemma4", "Gemma4ForConditionalGeneration", "Gemma4Model", TranslateGemma4<false>, true},
     {"gemma4_unified_text", "Gemma4UnifiedForCausalLM", "Gemma4UnifiedTextModel",
      TranslateGemma4<true>},
     {"gemma4_unified", "Gemma4UnifiedForConditionalGeneration", "Gemma4UnifiedModel",
      TranslateGemma4<true>, true}}};

}  // namespace ropewalk::models
