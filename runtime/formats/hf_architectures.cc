#include "runtime/formats/hf_architectures.h"

#include <strings.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "runtime/formats/hf_bert.h"
#include "runtime/formats/hf_config.h"
#include "runtime/formats/hf_rope.h"
#include "runtime/formats/json_file.h"

namespace ropewalk {
namespace {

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

// How a member of the Llama family differs from the others.
struct Dialect {
  uint32_t default_context = 0;
  uint32_t default_head_size = 0;  // 0 for the width over the heads
  bool pairs_neighbours = false;   // GGUF's RoPE for this architecture does
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool qk_norm = false;
  float default_epsilon = 1e-6F;
  bool fused = false;  // one tensor for the query, key and value, and one for gate and up
  bool partial_rope = false;
  uint32_t default_window = 0;       // 0 for an architecture that has none
  uint32_t first_sliding_layer = 0;  // unless layer_types lists them
};

void TranslateWindow(Builder& out, const Dialect& dialect, uint32_t layers) {
  const HfConfig& config = out.config;
  const std::vector<std::string> types = config.Texts("layer_types");
  for (const std::string& type : types) {
    if (type == "full_attention" || type == "sliding_attention") continue;
    config.Fail(Unimplemented("layer_types: \"{:.100}\" is not supported", type));
  }
  if (!types.empty() && types.size() != layers) {
    config.Fail(InvalidArgument("layer_types has {} entries for {} layers", types.size(), layers));
    return;
  }
  std::vector<bool> slides(layers);
  for (uint32_t i = 0; i < layers; ++i) {
    slides[i] = types.empty() ? i >= dialect.first_sliding_layer : types[i] == "sliding_attention";
  }
  const uint32_t sliding = std::ranges::count(slides, true);
  if (dialect.default_window == 0 || sliding == 0 || config.IsNull("sliding_window")) return;
  const uint32_t window = config.Size("sliding_window", dialect.default_window);
  if (window == HfConfig::kMaxSize) return;
  out.Set("attention.sliding_window", window);
  if (sliding < layers) out.Set("attention.sliding_window_pattern", slides);
}

void TranslateLlamaFamily(Builder& out, const Dialect& dialect) {
  const HfConfig& config = out.config;
  config.Allow("hidden_act", {R"("silu")", R"("swish")"});
  const uint32_t layers = config.Size("num_hidden_layers", {}, 1, kMaxHfLayers);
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
  out.Set("attention.layer_norm_rms_epsilon",
          config.Positive("rms_norm_eps", dialect.default_epsilon));
  TranslateRope(config, out.architecture, head_size, context, dialect.partial_rope, out.model);
  TranslateWindow(out, dialect, layers);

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
    if (dialect.fused) {
      add("self_attn.qkv_proj", "attn_qkv", false);
    } else {
      add("self_attn.q_proj", "attn_q", dialect.qkv_bias, paired * heads);
      add("self_attn.k_proj", "attn_k", dialect.qkv_bias, paired * kv_heads);
      add("self_attn.v_proj", "attn_v", dialect.qkv_bias);
    }
    if (dialect.qk_norm) {
      add("self_attn.q_norm", "attn_q_norm", false);
      add("self_attn.k_norm", "attn_k_norm", false);
    }
    add("self_attn.o_proj", "attn_output", dialect.output_bias);
    add("post_attention_layernorm", "ffn_norm", false);
    if (!dialect.fused) add("mlp.gate_proj", "ffn_gate", dialect.mlp_bias);
    add(dialect.fused ? "mlp.gate_up_proj" : "mlp.up_proj", "ffn_up", dialect.mlp_bias);
    add("mlp.down_proj", "ffn_down", dialect.mlp_bias);
  }
  out.Add({"norm", "output_norm"}, false);
}

Dialect WithQwenWindow(const HfConfig& config, Dialect dialect) {
  dialect.default_window = config.Flag("use_sliding_window", false) ? 4096 : 0;
  dialect.first_sliding_layer = config.Size("max_window_layers", 28, 0);
  return dialect;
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
  TranslateLlamaFamily(
      out, {.default_context = 131072, .pairs_neighbours = true, .default_window = 4096});
}

void TranslatePhi3(Builder& out) {
  TranslateLlamaFamily(out, {.default_context = 4096,
                             .default_epsilon = 1e-5F,
                             .fused = true,
                             .partial_rope = true,
                             .default_window = HfConfig::kMaxSize});
}

void TranslateQwen2(Builder& out) {
  TranslateLlamaFamily(out,
                       WithQwenWindow(out.config, {.default_context = 32768, .qkv_bias = true}));
}

void TranslateQwen3(Builder& out) {
  const bool bias = out.config.Flag("attention_bias", false);
  TranslateLlamaFamily(out, WithQwenWindow(out.config, {.default_context = 32768,
                                                        .default_head_size = 128,
                                                        .qkv_bias = bias,
                                                        .output_bias = bias,
                                                        .qk_norm = true}));
}

void TranslateGpt2(Builder& out) {
  const HfConfig& config = out.config;
  config.Allow("activation_function",
               {R"("gelu_new")", R"("gelu_pytorch_tanh")", R"("gelu_fast")"});
  config.Allow("scale_attn_weights", {"true"});
  config.Allow("scale_attn_by_inverse_layer_idx", {"false"});
  config.Allow("add_cross_attention", {"false"});
  const uint32_t layers = config.Size("n_layer", {}, 1, kMaxHfLayers);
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
    {"phi3", "Phi3ForCausalLM", "phi3", TranslatePhi3},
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
      "architecture {:.100} (model_type \"{:.100}\") is not supported; the supported ones are {}, "
      "BertModel, BertForSequenceClassification, DistilBertModel",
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
  if (IsBertConfig(object)) return ReadBertModel(folder, object);
  StatusOr<HfModel> model = Translate(object);
  RW_RETURN_IF_ERROR(WithContext(model.status(), path));
  return model;
}

}  // namespace ropewalk
