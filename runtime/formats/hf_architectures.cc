#include "runtime/formats/hf_architectures.h"

#include <strings.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>
#include <utility>

#include "runtime/formats/hf_config.h"
#include "runtime/formats/json_file.h"

namespace ropewalk {
namespace {

constexpr uint32_t kMaxLayers = 4096;
constexpr uint32_t kMaxHeadSize = 65536;

// What a translation reads and writes. Its defaults are those of transformers.
struct Builder {
  void Set(std::string_view key, MetadataValue value) {
    model.metadata.Set(fmt::format("{}.{}", architecture, key), std::move(value));
  }

  // Adds a module's weight, and its bias if it has one. The names lack those suffixes.
  void Add(const HfTensor& module, bool bias) {
    model.tensors.push_back({module.stored_name + ".weight", module.gguf_name + ".weight",
                             module.transposed, module.rotary_heads});
    if (!bias) return;
    model.tensors.push_back(
        {module.stored_name + ".bias", module.gguf_name + ".bias", false, module.rotary_heads});
  }

  const HfConfig& config;
  std::string_view architecture;
  HfModel model;
};

// Long wavelengths are slowed by the whole factor, short ones not at all, and those between blend.
std::vector<float> Llama3Divisors(const HfConfig& rope, double base, uint32_t head_size) {
  const double factor = rope.Positive("factor");
  const double low = rope.Positive("low_freq_factor", 1);
  const double high = rope.Positive("high_freq_factor", 4);
  const double original = rope.Size("original_max_position_embeddings");
  if (high < low) {
    rope.Fail(InvalidArgument("high_freq_factor {} is below low_freq_factor {}", high, low));
  }
  std::vector<float> divisors;
  for (uint32_t i = 0; i < head_size; i += 2) {
    const double turns = original / (2 * std::numbers::pi * std::pow(base, 1.0 * i / head_size));
    const double kept = turns >= high ? 1 : std::max(0.0, (turns - low) / (high - low));
    divisors.push_back(static_cast<float>(1 / ((1 - kept) / factor + kept)));
  }
  return divisors;
}

void TranslateRope(Builder& out, uint32_t head_size) {
  const HfConfig& config = out.config;
  const HfConfig rope =
      config.Section(config.Has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  for (const HfConfig* place : {&config, &rope}) {
    place->Allow("partial_rotary_factor", {"1", "1.0"});
    place->Allow("rope_interleaved", {"false"});
  }
  for (const char* key : {"mrope_section", "full_attention", "sliding_attention"}) {
    rope.Allow(key, {});
  }
  if (head_size % 2 != 0 || head_size == 0 || head_size > kMaxHeadSize) {
    config.Fail(InvalidArgument("head_dim is {}; expected an even number from 2 to {}", head_size,
                                kMaxHeadSize));
    return;
  }
  const float base = rope.Positive("rope_theta", config.Positive("rope_theta", 10000));
  out.Set("rope.freq_base", base);
  out.Set("rope.dimension_count", head_size);

  const std::string type = rope.Text("rope_type", rope.Text("type", ""));
  if (type.empty()) {
    if (rope.Has("factor")) config.Fail(InvalidArgument("RoPE scaling has no rope_type"));
  } else if (type == "llama3") {
    out.model.rope_divisors = Llama3Divisors(rope, base, head_size);
  } else if (type != "default") {
    out.Set("rope.scaling.type", type);
    if (rope.Has("factor")) out.Set("rope.scaling.factor", rope.Positive("factor"));
  }
}

// How a member of the Llama family differs from the others.
struct Dialect {
  uint32_t default_context = 0;
  uint32_t default_head_size = 0;  // 0 for the width over the heads
  bool pairs_neighbours = false;   // GGUF's RoPE for this architecture does
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool qk_norm = false;
  bool slides = false;  // some layer attends within sliding_window, unless that is null
};

void TranslateLlamaFamily(Builder& out, const Dialect& dialect) {
  const HfConfig& config = out.config;
  config.Allow("hidden_act", {R"("silu")", R"("swish")"});
  const uint32_t layers = config.Size("num_hidden_layers", {}, 1, kMaxLayers);
  const uint32_t context = config.Size("max_position_embeddings", dialect.default_context);
  const uint32_t width = config.Size("hidden_size");
  const uint32_t heads = config.Size("num_attention_heads");
  const uint32_t kv_heads = config.Size("num_key_value_heads", heads);
  const uint32_t head_size = config.Size(
      "head_dim", dialect.default_head_size != 0 ? dialect.default_head_size : width / heads);
  out.Set("block_count", layers);
  out.Set("context_length", context);
  out.Set("embedding_length", width);
  out.Set("feed_forward_length", config.Size("intermediate_size"));
  out.Set("attention.head_count", heads);
  out.Set("attention.head_count_kv", kv_heads);
  out.Set("attention.key_length", head_size);
  out.Set("attention.value_length", head_size);
  out.Set("attention.layer_norm_rms_epsilon", config.Positive("rms_norm_eps", 1e-6F));
  TranslateRope(out, head_size);
  if (dialect.slides && !config.IsNull("sliding_window")) {
    const uint32_t window = config.Size("sliding_window", 4096);
    if (window < context) out.Set("attention.sliding_window", window);
  }

  out.model.prefix = "model.";
  out.model.head_size = head_size;
  const int64_t paired = dialect.pairs_neighbours ? 1 : 0;
  out.Add({"embed_tokens", "token_embd"}, false);
  for (uint32_t i = 0; i < layers; ++i) {
    const auto add = [&](const char* from, const char* to, bool bias, int64_t rotary_heads = 0) {
      out.Add({fmt::format("layers.{}.{}", i, from), fmt::format("blk.{}.{}", i, to), false,
               rotary_heads},
              bias);
    };
    add("input_layernorm", "attn_norm", false);
    add("self_attn.q_proj", "attn_q", dialect.qkv_bias, paired * heads);
    add("self_attn.k_proj", "attn_k", dialect.qkv_bias, paired * kv_heads);
    add("self_attn.v_proj", "attn_v", dialect.qkv_bias);
    if (dialect.qk_norm) {
      add("self_attn.q_norm", "attn_q_norm", false);
      add("self_attn.k_norm", "attn_k_norm", false);
    }
    add("self_attn.o_proj", "attn_output", dialect.output_bias);
    add("post_attention_layernorm", "ffn_norm", false);
    add("mlp.gate_proj", "ffn_gate", dialect.mlp_bias);
    add("mlp.up_proj", "ffn_up", dialect.mlp_bias);
    add("mlp.down_proj", "ffn_down", dialect.mlp_bias);
  }
  out.Add({"norm", "output_norm"}, false);
}

bool AnyLayerSlides(const HfConfig& config, bool fallback) {
  const std::vector<std::string> types = config.Texts("layer_types");
  for (const std::string& type : types) {
    if (type == "full_attention" || type == "sliding_attention") continue;
    config.Fail(Unimplemented("layer_types: \"{:.100}\" is not supported", type));
  }
  return types.empty() ? fallback : std::ranges::find(types, "sliding_attention") != types.end();
}

bool QwenSlides(const HfConfig& config) {
  const bool any = config.Size("max_window_layers", 28, 0) < config.Size("num_hidden_layers");
  return AnyLayerSlides(config, any) && config.Flag("use_sliding_window", false);
}

void TranslateLlama(Builder& out) {
  const bool bias = out.config.Flag("attention_bias", false);
  TranslateLlamaFamily(out, {.default_context = 2048,
                             .pairs_neighbours = true,
                             .qkv_bias = bias,
                             .output_bias = bias,
                             .mlp_bias = out.config.Flag("mlp_bias", false)});
}

void TranslateMistral(Builder& out) {
  TranslateLlamaFamily(out, {.default_context = 131072,
                             .pairs_neighbours = true,
                             .slides = AnyLayerSlides(out.config, true)});
}

void TranslateQwen2(Builder& out) {
  TranslateLlamaFamily(
      out, {.default_context = 32768, .qkv_bias = true, .slides = QwenSlides(out.config)});
}

void TranslateQwen3(Builder& out) {
  const bool bias = out.config.Flag("attention_bias", false);
  TranslateLlamaFamily(out, {.default_context = 32768,
                             .default_head_size = 128,
                             .qkv_bias = bias,
                             .output_bias = bias,
                             .qk_norm = true,
                             .slides = QwenSlides(out.config)});
}

void TranslateGpt2(Builder& out) {
  const HfConfig& config = out.config;
  config.Allow("activation_function",
               {R"("gelu_new")", R"("gelu_pytorch_tanh")", R"("gelu_fast")"});
  config.Allow("scale_attn_weights", {"true"});
  config.Allow("scale_attn_by_inverse_layer_idx", {"false"});
  config.Allow("add_cross_attention", {"false"});
  const uint32_t layers = config.Size("n_layer", {}, 1, kMaxLayers);
  const uint32_t width = config.Size("n_embd", {}, 1, HfConfig::kMaxSize / 4);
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
  out.Add({"wpe", "position_embd"}, false);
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

struct Architecture {
  const char* model_type;
  const char* class_name;
  const char* gguf_name;
  void (*translate)(Builder&);
};

constexpr Architecture kArchitectures[] = {
    {"llama", "LlamaForCausalLM", "llama", TranslateLlama},
    {"mistral", "MistralForCausalLM", "llama", TranslateMistral},
    {"qwen2", "Qwen2ForCausalLM", "qwen2", TranslateQwen2},
    {"qwen3", "Qwen3ForCausalLM", "qwen3", TranslateQwen3},
    {"gpt2", "GPT2LMHeadModel", "gpt2", TranslateGpt2},
};

// Either name may be missing, but those that are given must agree.
StatusOr<const Architecture*> FindArchitecture(const HfConfig& config) {
  const std::string type = config.Text("model_type", "");
  const std::vector<std::string> classes = config.Texts("architectures");
  if (type.empty() && classes.empty()) {
    return InvalidArgument("there is neither a model_type nor a list of architectures");
  }
  std::string supported;
  for (const Architecture& row : kArchitectures) {
    if ((type.empty() || type == row.model_type) &&
        (classes.empty() || strcasecmp(classes[0].c_str(), row.class_name) == 0)) {
      return &row;
    }
    supported.append(supported.empty() ? "" : ", ").append(row.class_name);
  }
  return Unimplemented(
      "architecture {:.100} (model_type \"{:.100}\") is not supported; the supported ones are {}",
      classes.empty() ? type : classes[0], type, supported);
}

StatusOr<HfModel> Translate(const nlohmann::json& object) {
  Status status;
  const HfConfig config(object, status);
  const StatusOr<const Architecture*> found = FindArchitecture(config);
  status.Update(found.status());
  RW_RETURN_IF_ERROR(status);
  const Architecture& architecture = **found;

  config.Section("quantization_config").Allow("quant_method", {});
  config.Allow("quantization_config", {});
  config.Allow("is_causal", {"true"});
  Builder out{config, architecture.gguf_name, {}};
  out.model.metadata.Set("general.architecture", std::string(architecture.gguf_name));
  out.Set("vocab_size", config.Size("vocab_size"));
  out.model.may_tie = config.Flag("tie_word_embeddings", true);
  architecture.translate(out);
  RW_RETURN_IF_ERROR(status);
  return std::move(out.model);
}

}  // namespace

StatusOr<HfModel> ReadHfModel(const std::filesystem::path& folder) {
  const std::string path = folder / kHfConfigFile;
  RW_ASSIGN_OR_RETURN(const nlohmann::json object, ReadJsonFile(path));
  StatusOr<HfModel> model = Translate(object);
  RW_RETURN_IF_ERROR(WithContext(model.status(), path));
  return model;
}

}  // namespace ropewalk
