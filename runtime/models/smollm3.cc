// SmolLM3: Llama, but some layers do not rotate their queries and keys.
#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "runtime/models/llama.h"

namespace ropewalk::models {
namespace {

// Ours, as a Pattern. llama.cpp's converter writes none, and takes the period for granted.
constexpr char kRopeLayersKey[] = "ropewalk.rope_layers";
constexpr int kUsualRopePeriod = 4;

ModelConfig ReadSmolLm3(ModelSettings& settings) {
  const DecoderConfig config(settings, {.pairing = RopePairing::kNeighbours});
  const std::vector<bool> rotates =
      settings.Pattern(kRopeLayersKey, config.layers, kUsualRopePeriod);
  const auto load_block = [rotates](BlockLoader load) {
    if (!rotates[load.layer]) load.rotation = {};
    return LoadLlamaBlock(load);
  };
  return TransformerOf(
      settings, config, load_block,
      fmt::format(" rotates {}", std::vector<int>(rotates.begin(), rotates.end())));
}

// Unless layer_types says otherwise, the layers that do not rotate are those that slide.
void TranslateSmolLm3Window(HfBuilder& out, const std::vector<bool>& rotates) {
  const formats::HfConfig& config = out.config;
  const bool is_on = config.Flag("use_sliding_window", false) && config.Has("sliding_window");
  std::vector<bool> slides = out.LayersOfType("sliding_attention", rotates.size(), 1);
  if (is_on && !config.Has("layer_types")) {
    slides = rotates;
    slides.flip();
  }
  if (std::ranges::count(slides, true) == 0) return;
  if (!is_on) {
    // What transformers then computes depends on its attention kernel.
    return config.Fail(Unimplemented(
        "layer_types: \"sliding_attention\" needs use_sliding_window and a sliding_window"));
  }
  out.Set("attention.sliding_window", config.Size("sliding_window"));
  out.Set("attention.sliding_window_pattern", slides);
}

void TranslateSmolLm3(HfBuilder& out) {
  const formats::HfConfig& config = out.config;
  const bool bias = config.Flag("attention_bias", false);
  const uint32_t kv_heads = config.IsNull("num_key_value_heads") ? 0 : 4;
  const HfSizes sizes =
      TranslateDialect(out, {.defaults = {.context = 32768, .heads = 16, .kv_heads = kv_heads},
                             .rope = {.base = 2e6},
                             .pairs_neighbours = true,
                             .qkv_bias = bias,
                             .output_bias = bias,
                             .mlp_bias = config.Flag("mlp_bias", false)});
  // For all its name, it has 1 for a layer that rotates.
  std::vector<bool> rotates = config.Flags("no_rope_layers", sizes.layers);
  if (rotates.empty()) {
    const uint32_t period = config.Size("no_rope_layer_interval", kUsualRopePeriod);
    for (uint32_t i = 1; i <= sizes.layers; ++i) rotates.push_back(i % period != 0);
  }
  out.Set(kRopeLayersKey, rotates);
  TranslateSmolLm3Window(out, rotates);
}

}  // namespace

extern const Family kSmolLm3 = {
    "smollm3", ReadSmolLm3, {{"smollm3", "SmolLM3ForCausalLM", "SmolLM3Model", TranslateSmolLm3}}};

}  // namespace ropewalk::models
