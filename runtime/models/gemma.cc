// Gemma 3 and 4. Every branch is normalized on its way out as well as in, and most layers slide.
// Gemma 4 may add experts, an embedding for each layer, and last layers with no cache of their own.
#include <cmath>
#include <optional>
#include <vector>

#include "base/trace.h"
#include "runtime/models/architectures.h"
#include "runtime/models/transformer.h"

namespace ropewalk {
namespace {

RmsNorm GemmaNorm(const ModelConfig& config, const WeightScope& scope) {
  return {scope, config.width, config.norm_epsilon};
}

float Root(int size) { return std::sqrt(static_cast<float>(size)); }

Attention LoadGemmaAttention(const ModelConfig& config, const WeightScope& scope, int layer) {
  const auto [kv_heads, head_dim] = config.HeadsOf(layer);
  const int kv_width = kv_heads * head_dim;
  Attention attention = {
      .query = Linear(scope / "attn_q", config.width, config.heads * head_dim, Bias::kIfPresent),
      .output =
          Linear(scope / "attn_output", config.heads * head_dim, config.width, Bias::kIfPresent),
      // Attention divides scores by the root of the head's size, which this gain undoes.
      .query_norm = RmsNorm(scope.store(), scope.Name("attn_q_norm.weight"), head_dim,
                            config.norm_epsilon, config.score_scale * Root(head_dim)),
      .pairing = RopePairing::kHalves,
      .slot = config.kv_slot(layer),
      .own_kv_heads = config.Slides(layer) ? kv_heads : 0,
      .own_head_dim = head_dim};
  if (config.KvSource(layer) != layer) {
    for (const char* unused : {"attn_k", "attn_v"}) scope.store().Skip(scope.Name(unused));
    return attention;
  }
  const bool is_gemma4 = config.architecture == "gemma4";
  attention.key.emplace(scope / "attn_k", config.width, kv_width, Bias::kIfPresent);
  attention.key_norm = RmsNorm(scope / "attn_k_norm", head_dim, config.norm_epsilon);
  if (!is_gemma4 || scope.Has("attn_v.weight")) {
    attention.value.emplace(scope / "attn_v", config.width, kv_width, Bias::kIfPresent);
  }
  if (is_gemma4) attention.value_norm = RmsNorm(scope.store(), head_dim, config.norm_epsilon);
  return attention;
}

// Experts beside the MLP. Each of the two has a norm of its own on the way out.
struct GemmaExperts {
  GemmaExperts(const ModelConfig& config, const WeightScope& scope)
      : router_norm(scope.store(), scope.Name("ffn_gate_inp.scale"), config.width,
                    config.norm_epsilon, 1 / Root(config.width)),
        norm(GemmaNorm(config, scope / "pre_ffw_norm_2")),
        experts(scope, config.width, config.experts, Gating::kGelu),
        after_mlp(GemmaNorm(config, scope / "post_ffw_norm_1")),
        after_experts(GemmaNorm(config, scope / "post_ffw_norm_2")) {}

  // act.branch has the MLP's output.
  void AddToBranch(Backend& backend, Activations& act) const {
    router_norm.Forward(act.x, act.normed);
    const Rows scores = experts.Score(act.normed, act.scores);
    norm.Forward(act.x, act.normed);
    experts.Mix(act.normed, scores, /*add=*/false, act.normed);
    after_mlp.Forward(act.branch, act.branch);
    after_experts.Forward(act.normed, act.normed);
    backend.Change(act.branch, {Pointwise::kAddScaled}, act.normed);
  }

  RmsNorm router_norm, norm;
  Experts experts;
  RmsNorm after_mlp, after_experts;
};

// Lets in the layer's own embedding of the token.
struct LayerInputGate {
  Linear gate, output;
  RmsNorm after;
};

struct GemmaBlock {
  GemmaBlock(const ModelConfig& config, const WeightScope& scope, int layer)
      : attention_norm(GemmaNorm(config, scope / "attn_norm")),
        attention(LoadGemmaAttention(config, scope, layer)),
        after_attention(GemmaNorm(config, scope / "post_attention_norm")),
        mlp_norm(GemmaNorm(config, scope / "ffn_norm")),
        mlp(LoadMlp(scope, config.width, config.hidden_widths[layer])),
        after_mlp(GemmaNorm(config, scope / "post_ffw_norm")) {
    mlp.gating = Gating::kGelu;
    if (config.experts.count > 0) experts.emplace(config, scope);
    if (const int width = config.layer_input_width; width > 0) {
      input = {Linear(scope / "inp_gate", config.width, width, Bias::kNone),
               Linear(scope / "proj", width, config.width, Bias::kNone),
               GemmaNorm(config, scope / "post_norm")};
    }
    if (const std::string name = scope.Name("layer_output_scale.weight"); scope.store().Has(name)) {
      for (const float value : scope.store().ReadValues(name, {1})) scale = value;
    }
  }

  void AddBranch(const RmsNorm& norm, Activations& act) const {
    norm.Forward(act.branch, act.branch);
    mlp.down.backend().Change(act.x, {Pointwise::kAddScaled}, act.branch);
  }

  void Attend(const Step& step, Activations& act) const {
    attention_norm.Forward(act.x, act.normed);
    attention.Forward(step, act, act.branch);
    AddBranch(after_attention, act);
  }

  void FeedForward(int layer, Activations& act) const {
    Backend& backend = mlp.down.backend();
    mlp_norm.Forward(act.x, act.normed);
    mlp.Forward(act.normed, act.hidden, act.branch);
    if (experts) experts->AddToBranch(backend, act);
    AddBranch(after_mlp, act);
    if (input) {
      const Rows gated = act.hidden.WithWidth(input->gate.outputs());
      input->gate.Forward(act.x, gated, Epilogue::kGelu);
      backend.Change(gated, {Pointwise::kMultiply, 1, layer * gated.width}, act.layer_inputs);
      input->output.Forward(gated, act.branch);
      AddBranch(input->after, act);
    }
    if (scale != 1) backend.Change(act.x, {Pointwise::kScale, scale});
  }

  RmsNorm attention_norm;
  Attention attention;
  RmsNorm after_attention, mlp_norm;
  Mlp mlp;
  RmsNorm after_mlp;
  std::optional<GemmaExperts> experts;
  std::optional<LayerInputGate> input;
  float scale = 1;
};

// A token's embedding for each layer: part looked up, and part projected from the main one.
struct LayerInputs {
  LayerInputs(const ModelConfig& config, const WeightScope& root)
      : width(config.layer_input_width),
        table(root / "per_layer_token_embd", config.vocab_size, config.layers * width),
        projection(root / "per_layer_model_proj", config.width, config.layers * width, Bias::kNone),
        norm(root / "per_layer_proj_norm", width, config.norm_epsilon) {}

  void Forward(const Step& step, Activations& act) const {
    Backend& backend = projection.backend();
    projection.Forward(act.x, act.layer_inputs);
    backend.Change(act.layer_inputs, {Pointwise::kScale, 1 / Root(act.x.width)});
    norm.Forward(act.layer_inputs, act.layer_inputs);
    table.Forward(step.token_ids, act.mixed);
    backend.Change(act.layer_inputs, {Pointwise::kAddScaled, Root(width)}, act.mixed);
    backend.Change(act.layer_inputs, {Pointwise::kScale, 1 / Root(2)});
  }

  int width;
  Embedding table;
  Linear projection;
  RmsNorm norm;
};

class Gemma final : public Model {
 public:
  Gemma(const ModelConfig& config, const WeightScope& root)
      : tokens_(root / "token_embd", config.vocab_size, config.width),
        rotary_(config.rope, root.store()),
        sliding_rotary_(config.sliding_rope, root.store()),
        output_norm_(GemmaNorm(config, root / "output_norm")),
        output_(LoadOutput(config, root, tokens_)),
        last_storing_layer_(config.layers - config.shared_kv_layers - 1),
        logit_cap_(config.logit_cap) {
    if (config.layer_input_width > 0) layer_inputs_.emplace(config, root);
    for (int layer = 0; layer < config.layers; ++layer) {
      blocks_.emplace_back(config, root / "blk" / layer, layer);
    }
  }

  Rows Forward(const Step& whole, Activations& act) const override {
    Backend& backend = output_.backend();
    Step step = whole;
    act.Resize(step.rows());
    Begin(step, act);
    tokens_.Forward(step.token_ids, act.x);
    backend.Change(act.x, {Pointwise::kScale, Root(act.x.width)});
    if (layer_inputs_) layer_inputs_->Forward(step, act);
    for (int layer = 0; layer < std::ssize(blocks_); ++layer) {
      const TraceSpan span("Block");
      blocks_[layer].Attend(step, act);
      if (layer == last_storing_layer_ && std::ssize(step.output_rows) < step.rows()) {
        // The cache is complete, so from here on only the rows that give logits matter.
        backend.KeepRows(step.output_rows, act.x);
        if (layer_inputs_) backend.KeepRows(step.output_rows, act.layer_inputs);
        step = act.output_step.Of(whole);
        act.Resize(step.rows());
        if (step.rows() == 0) break;
        if (layer + 1 < std::ssize(blocks_)) Begin(step, act);
      }
      blocks_[layer].FeedForward(layer, act);
    }
    output_norm_.Forward(act.x, act.normed);
    return act.normed;
  }

  void Logits(Rows hidden, Rows logits) const override {
    output_.Forward(hidden, logits);
    if (logit_cap_ > 0) output_.backend().Change(logits, {Pointwise::kSoftCap, logit_cap_});
  }

 private:
  void Begin(const Step& step, Activations& act) const {
    output_.backend().BeginStep(step);
    rotary_.Prepare(step, act, act.angles);
    sliding_rotary_.Prepare(step, act, act.sliding_angles);
  }

  Embedding tokens_;
  Rotary rotary_, sliding_rotary_;
  std::optional<LayerInputs> layer_inputs_;
  std::vector<GemmaBlock> blocks_;
  RmsNorm output_norm_;
  Linear output_;
  int last_storing_layer_;
  float logit_cap_;
};

}  // namespace

std::unique_ptr<Model> BuildGemma(const ModelConfig& config, const WeightScope& root) {
  return std::make_unique<Gemma>(config, root);
}

}  // namespace ropewalk
