// Translates a config.json's RoPE settings.
#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "kernels/numeric/math.h"
#include "runtime/models/hf_builder.h"

namespace ropewalk::models {
namespace {

constexpr uint32_t kMaxHeadSize = 65536;

// Long wavelengths are slowed by the whole factor, short ones not at all, and those between blend.
std::vector<float> Llama3Divisors(const formats::HfConfig& rope, double base, uint32_t dims) {
  const double factor = rope.Positive("factor");
  const double low = rope.Positive("low_freq_factor", 1);
  const double high = rope.Positive("high_freq_factor", 4);
  const double original = rope.Size("original_max_position_embeddings");
  if (high < low) {
    rope.Fail(InvalidArgument("high_freq_factor {} is below low_freq_factor {}", high, low));
  }
  std::vector<float> divisors;
  for (uint32_t i = 0; i < dims; i += 2) {
    const double turns = original / (kTwoPi * PortableExp(PortableLog(base) * i / dims));
    const double kept = turns >= high ? 1 : std::max(0.0, (turns - low) / (high - low));
    divisors.push_back(static_cast<float>(1 / ((1 - kept) / factor + kept)));
  }
  return divisors;
}

float YarnMagnitude(const formats::HfConfig& rope, float factor) {
  const auto magnitude = [&](float weight) {
    return 1 + 0.1 * weight * PortableLog(std::max(factor, 1.0F));
  };
  return static_cast<float>(magnitude(rope.Positive("mscale")) /
                            magnitude(rope.Positive("mscale_all_dim")));
}

}  // namespace

formats::HfConfig RopeSection(const formats::HfConfig& config) {
  return config.Section(config.Has("rope_scaling") ? "rope_scaling" : "rope_parameters");
}

void TranslateRope(HfBuilder& out, const formats::HfConfig& rope, const HfSizes& sizes,
                   const RopeDefaults& defaults) {
  const formats::HfConfig& config = out.config;
  formats::HfModel& model = out.model;
  const uint32_t context = sizes.context;
  const auto set = [&](std::string_view key, formats::MetadataValue value) {
    out.Set(fmt::format("rope.{}", key), std::move(value));
  };
  for (const formats::HfConfig* place : {&config, &rope}) {
    if (defaults.share == 0) place->Allow("partial_rotary_factor", {"1", "1.0"});
    place->Allow("rope_interleaved", {"false"});
  }
  for (const char* key : {"full_attention", "sliding_attention"}) rope.Allow(key, {});
  if (!defaults.has_sections) rope.Allow("mrope_section", {});
  const float share = rope.Positive(
      "partial_rotary_factor",
      config.Positive("partial_rotary_factor", defaults.share > 0 ? defaults.share : 1));
  // The slack is for a share such as 0.9, which is a little less as a float.
  const auto dims = static_cast<uint32_t>(sizes.head_size * std::min<double>(share, 1) + 1e-4);
  if (dims % 2 != 0 || dims == 0 || dims > kMaxHeadSize) {
    config.Fail(InvalidArgument("{} is {}; expected an even number from 2 to {}",
                                share == 1 ? "head_dim" : "the rotary width", dims, kMaxHeadSize));
    return;
  }
  const float base = rope.Positive("rope_theta", config.Positive("rope_theta", defaults.base));
  set("freq_base", base);
  set("dimension_count", dims);

  constexpr char kOriginal[] = "original_max_position_embeddings";
  const uint32_t original = config.Size(kOriginal, rope.Size(kOriginal, context));
  const std::string type = rope.Text("rope_type", rope.Text("type", ""));
  if (type.empty()) {
    if (rope.Has("factor")) config.Fail(InvalidArgument("RoPE scaling has no rope_type"));
  } else if (type == "llama3") {
    model.computed.push_back({"rope_freqs.weight", Llama3Divisors(rope, base, dims)});
  } else if (type == "dynamic" && rope.Has("alpha")) {
    set("scaling.alpha", rope.Positive("alpha"));
  } else if (type == "yarn") {
    const float factor = rope.Positive("factor", static_cast<float>(1.0 * context / original));
    set("scaling.type", type);
    set("scaling.factor", factor);
    set("scaling.original_context_length", original);
    set("scaling.yarn_beta_fast", rope.Positive("beta_fast", 32));
    set("scaling.yarn_beta_slow", rope.Positive("beta_slow", 1));
    if (!rope.Flag("truncate", true)) set("scaling.yarn_truncate", false);
    rope.Allow("extrapolation_factor", {"1.0", "1"});
    if (rope.Has("attention_factor")) {
      set("scaling.yarn_attn_factor", rope.Positive("attention_factor"));
    } else if (rope.Has("mscale") && rope.Has("mscale_all_dim")) {
      set("scaling.yarn_attn_factor", YarnMagnitude(rope, factor));
    } else if (rope.Has("attn_factor")) {
      // vLLM's, which multiplies the usual magnitude where the others replace it.
      set("scaling.attn_factor", rope.Positive("attn_factor"));
    }
  } else if (type == "longrope" || type == "su") {
    // llama.cpp takes no magnitude from the lengths, and would scale positions by a factor.
    const double stretch = rope.Positive("factor", static_cast<float>(1.0 * context / original));
    const double usual = stretch > 1 && original > 1
                             ? std::sqrt(1 + PortableLog(stretch) / PortableLog(original))
                             : 1;
    set("scaling.original_context_length", original);
    set("scaling.attn_factor", rope.Positive("attention_factor", static_cast<float>(usual)));
    model.computed.push_back({"rope_factors_long.weight", rope.Positives("long_factor", dims / 2)});
    model.computed.push_back(
        {"rope_factors_short.weight", rope.Positives("short_factor", dims / 2)});
  } else if (type != "default") {
    set("scaling.type", type);
    if (rope.Has("factor")) set("scaling.factor", rope.Positive("factor"));
  }
}

}  // namespace ropewalk::models
