// GPT-2: learned positions, LayerNorm, GELU, and one tensor for the query, key and value.
#include "runtime/models/family.h"
#include "runtime/models/transformer.h"

namespace ropewalk::models {
namespace {

TransformerBlock LoadGpt2Block(const BlockLoader& load) {
  const int width = load.config.width;
  const int hidden = load.config.hidden_width;
  return {{load.Norm("attn_norm"), load.MakeAttention(load.FusedProjections(nn::Bias::kRequired))},
          {load.Norm("ffn_norm"),
           load.MakeMlp(
               {.up = nn::Linear(load.scope / "ffn_up", width, hidden, nn::Bias::kRequired),
                .down = nn::Linear(load.scope / "ffn_down", hidden, width, nn::Bias::kRequired)})}};
}

ModelConfig ReadGpt2(ModelSettings& settings) {
  const DecoderConfig config(settings, {.has_rope = false, .centered = true});
  return TransformerOf(settings, config, LoadGpt2Block);
}

void TranslateGpt2(HfBuilder& out) {
  const formats::HfConfig& config = out.config;
  out.BeginDecoder();
  config.Allow("activation_function",
               {R"("gelu_new")", R"("gelu_pytorch_tanh")", R"("gelu_fast")"});
  config.Allow("scale_attn_weights", {"true"});
  config.Allow("scale_attn_by_inverse_layer_idx", {"false"});
  config.Allow("add_cross_attention", {"false"});
  const uint32_t layers = config.Size("n_layer", {}, 1, kMaxHfLayers);
  const uint32_t width = config.Size("n_embd", {}, 1, formats::HfConfig::kMaxSize / 4);
  const uint32_t heads = config.Size("n_head");
  if (width % heads != 0) {
    config.Fail(InvalidArgument("n_embd {} is not a multiple of n_head {}", width, heads));
  }
  out.Set("block_count", layers);
  out.Set("context_length", config.Size("n_positions", 1024));
  out.Set("embedding_length", width);
  out.Set("feed_forward_length", config.Size("n_inner", 4 * width));
  out.Set("attention.head_count", heads);
  out.Set("attention.head_count_kv", heads);
  out.Set("attention.key_length", width / heads);
  out.Set("attention.value_length", width / heads);
  out.Set("attention.layer_norm_epsilon", config.Positive("layer_norm_epsilon", 1e-5F));

  out.model.prefix = "transformer.";
  out.Add({"wte", "token_embd"}, false);
  out.AddTable("wpe", "position_embd");
  for (uint32_t i = 0; i < layers; ++i) {
    const auto add = [&](const char* from, const char* to, bool conv1d) {
      out.Add({fmt::format("h.{}.{}", i, from), fmt::format("blk.{}.{}", i, to), conv1d}, true);
    };
    add("ln_1", "attn_norm", false);
    add("attn.c_attn", "attn_qkv", true);
    add("attn.c_proj", "attn_output", true);
    add("ln_2", "ffn_norm", false);
    add("mlp.c_fc", "ffn_up", true);
    add("mlp.c_proj", "ffn_down", true);
  }
  out.Add({"ln_f", "output_norm"}, true);
}

}  // namespace

extern const Family kGpt2 = {
    "gpt2", ReadGpt2, {{"gpt2", "GPT2LMHeadModel", "GPT2Model", TranslateGpt2}}};

}  // namespace ropewalk::models
