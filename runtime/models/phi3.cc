// Phi-3 and Phi-4: Llama's layers, with one tensor for the query, key and value and one for the
// gate and the up projection.
#include "runtime/models/llama.h"

namespace ropewalk::models {
namespace {

TransformerBlock LoadPhi3Block(const BlockLoader& load) {
  const int width = load.config.width;
  const int hidden = load.config.hidden_width;
  const auto half = [&](int first) {
    return nn::Linear(load.scope / "ffn_up", width, {first, hidden, 2 * hidden}, nn::Bias::kNone);
  };
  return {{load.Norm("attn_norm"), load.MakeAttention(load.FusedProjections(nn::Bias::kNone))},
          {load.Norm("ffn_norm"),
           load.MakeMlp({half(0), half(hidden),
                         nn::Linear(load.scope / "ffn_down", hidden, width, nn::Bias::kNone)})}};
}

ModelConfig ReadPhi3(ModelSettings& settings) {
  return TransformerOf(settings, DecoderConfig(settings, {}), LoadPhi3Block);
}

void TranslatePhi3(HfBuilder& out) {
  TranslateDialect(out, {.defaults = {.context = 4096, .epsilon = 1e-5F},
                         .rope = {.share = 1},
                         .fused = true,
                         .default_window = formats::HfConfig::kMaxSize});
}

}  // namespace

extern const Family kPhi3 = {
    "phi3", ReadPhi3, {{"phi3", "Phi3ForCausalLM", "Phi3Model", TranslatePhi3}}};

}  // namespace ropewalk::models
