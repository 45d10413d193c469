#include "runtime/formats/hf_architectures.h"

#include <strings.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <system_error>
#include <utility>

#include "kernels/experts.h"
#include "runtime/formats/embedding_keys.h"
#include "runtime/formats/hf_bert.h"
#include "runtime/formats/hf_builder.h"
#include "runtime/formats/hf_rope.h"
#include "runtime/formats/hf_sampling.h"
#include "runtime/formats/hf_sentence_files.h"
#include "runtime/formats/json_file.h"

namespace ropewalk {
namespace {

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
  bool experts = false;
};

void TranslateWindow(HfBuilder& out, const Dialect& dialect, uint32_t layers) {
  const HfConfig& config = out.config;
  std::vector<bool> slides = out.LayersOfType("sliding_attention", layers, 1);
  for (uint32_t i = 0; i < layers && config.Texts("layer_types").empty(); ++i) {
    slides[i] = i >= dialect.first_sliding_layer;
  }
  const uint32_t sliding = std::ranges::count(slides, true);
  if (dialect.default_window == 0 || sliding == 0 || config.IsNull("sliding_window")) return;
  const uint32_t window = config.Size("sliding_window", dialect.default_window);
  if (window == HfConfig::kMaxSize) return;
  out.Set("attention.sliding_window", window);
  if (sliding < layers) out.Set("attention.sliding_window_pattern", slides);
}

void AddQwenExperts(HfBuilder& out, uint32_t width) {
  const HfConfig& config = out.config;
  const uint32_t experts = config.Size(
      config.Has("num_local_experts") ? "num_local_experts" : "num_experts", {}, 1, kMaxExperts);
  const uint32_t hidden = config.Size("moe_intermediate_size");
  out.Set("expert_count", experts);
  out.Set("expert_used_count", config.Size("num_experts_per_tok"));
  out.Set("expert_feed_forward_length", hidden);
  out.AddToLayer("mlp.gate", "ffn_gate_inp");
  out.AddExperts("mlp.experts", experts, width, hidden);
}

void TranslateLlamaFamily(HfBuilder& out, const Dialect& dialect) {
  const HfConfig& config = out.config;
  config.Allow("hidden_act", {R"("silu")", R"("swish")"});
  const HfSizes sizes = out.SetSizes({.context = dialect.default_context,
                                      .head_size = dialect.default_head_size,
                                      .epsilon = dialect.default_epsilon});
  out.Set("feed_forward_length", config.Size("intermediate_size"));
  TranslateRope(out, RopeSection(config), sizes, {.share = dialect.partial_rope ? 1.0F : 0});
  TranslateWindow(out, dialect, sizes.layers);

  const int64_t paired = dialect.pairs_neighbours ? 1 : 0;
  for (out.layer = 0; out.layer < sizes.layers; ++out.layer) {
    out.AddToLayer("input_layernorm", "attn_norm");
    if (dialect.fused) {
      out.AddToLayer("self_attn.qkv_proj", "attn_qkv");
    } else {
      out.AddToLayer("self_attn.q_proj", "attn_q", dialect.qkv_bias, paired * sizes.heads);
      out.AddToLayer("self_attn.k_proj", "attn_k", dialect.qkv_bias, paired * sizes.kv_heads);
      out.AddToLayer("self_attn.v_proj", "attn_v", dialect.qkv_bias);
    }
    if (dialect.qk_norm) {
      out.AddToLayer("self_attn.q_norm", "attn_q_norm");
      out.AddToLayer("self_attn.k_norm", "attn_k_norm");
    }
    out.AddToLayer("self_attn.o_proj", "attn_output", dialect.output_bias);
    out.AddToLayer("post_attention_layernorm", "ffn_norm");
    if (dialect.experts) {
      AddQwenExperts(out, sizes.width);
      continue;
    }
    if (!dialect.fused) out.AddToLayer("mlp.gate_proj", "ffn_gate", dialect.mlp_bias);
    out.AddToLayer(dialect.fused ? "mlp.gate_up_proj" : "mlp.up_proj", "ffn_up", dialect.mlp_bias);
    out.AddToLayer("mlp.down_proj", "ffn_down", dialect.mlp_bias);
  }
  out.Add({"norm", "output_norm"}, false);
}

Dialect WithQwenWindow(const HfConfig& config, Dialect dialect) {
  dialect.default_window = config.Flag("use_sliding_window", false) ? 4096 : 0;
  dialect.first_sliding_layer = config.Size("max_window_layers", 28, 0);
  return dialect;
}

void TranslateLlama(HfBuilder& out) {
  const bool bias = out.config.Flag("attention_bias", false);
  TranslateLlamaFamily(out, {.default_context = 2048,
                             .pairs_neighbours = true,
                             .qkv_bias = bias,
                             .output_bias = bias,
                             .mlp_bias = out.config.Flag("mlp_bias", false)});
}

void TranslateMistral(HfBuilder& out) {
  TranslateLlamaFamily(
      out, {.default_context = 131072, .pairs_neighbours = true, .default_window = 4096});
}

void TranslatePhi3(HfBuilder& out) {
  TranslateLlamaFamily(out, {.default_context = 4096,
                             .default_epsilon = 1e-5F,
                             .fused = true,
                             .partial_rope = true,
                             .default_window = HfConfig::kMaxSize});
}

void TranslateQwen2(HfBuilder& out) {
  TranslateLlamaFamily(out,
                       WithQwenWindow(out.config, {.default_context = 32768, .qkv_bias = true}));
}

void TranslateQwen3(HfBuilder& out) {
  const bool bias = out.config.Flag("attention_bias", false);
  TranslateLlamaFamily(out, WithQwenWindow(out.config, {.default_context = 32768,
                                                        .default_head_size = 128,
                                                        .qkv_bias = bias,
                                                        .output_bias = bias,
                                                        .qk_norm = true}));
}

void TranslateQwen3Moe(HfBuilder& out) {
  const HfConfig& config = out.config;
  config.Allow("decoder_sparse_step", {"1"});
  config.Allow("mlp_only_layers", {"[]"});
  if (!config.Flag("norm_topk_prob", false)) {
    config.Fail(Unimplemented("norm_topk_prob false is not supported"));
  }
  const bool bias = config.Flag("attention_bias", false);
  TranslateLlamaFamily(out, {.default_context = 32768,
                             .qkv_bias = bias,
                             .output_bias = bias,
                             .qk_norm = true,
                             .default_window = config.Flag("use_sliding_window", false) ? 4096U : 0,
                             .experts = true});
}

void TranslateGpt2(HfBuilder& out) {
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
  const char* bare_class_name;  // without the head
  const char* gguf_name;
  void (*translate)(HfBuilder&);
  // The text model of a multimodal checkpoint is described by its text_config.
  bool multimodal = false;
};

constexpr Architecture kArchitectures[] = {
    {"llama", "LlamaForCausalLM", "LlamaModel", "llama", TranslateLlama},
    {"mistral", "MistralForCausalLM", "MistralModel", "llama", TranslateMistral},
    {"phi3", "Phi3ForCausalLM", "Phi3Model", "phi3", TranslatePhi3},
    {"qwen2", "Qwen2ForCausalLM", "Qwen2Model", "qwen2", TranslateQwen2},
    {"qwen3", "Qwen3ForCausalLM", "Qwen3Model", "qwen3", TranslateQwen3},
    {"qwen3_moe", "Qwen3MoeForCausalLM", "Qwen3MoeModel", "qwen3moe", TranslateQwen3Moe},
    {"qwen3_5_text", "Qwen3_5ForCausalLM", "Qwen3_5TextModel", "qwen35", TranslateQwen35},
    {"qwen3_5", "Qwen3_5ForConditionalGeneration", "Qwen3_5Model", "qwen35", TranslateQwen35, true},
    {"qwen3_5_moe_text", "Qwen3_5MoeForCausalLM", "Qwen3_5MoeTextModel", "qwen35moe",
     TranslateQwen35},
    {"qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration", "Qwen3_5MoeModel", "qwen35moe",
     TranslateQwen35, true},
    {"gemma3_text", "Gemma3ForCausalLM", "Gemma3TextModel", "gemma3", TranslateGemma3},
    {"gemma3", "Gemma3ForConditionalGeneration", "Gemma3Model", "gemma3", TranslateGemma3, true},
    {"gemma4_text", "Gemma4ForCausalLM", "Gemma4TextModel", "gemma4", TranslateGemma4},
    {"gemma4", "Gemma4ForConditionalGeneration", "Gemma4Model", "gemma4", TranslateGemma4, true},
    {"gemma4_unified_text", "Gemma4UnifiedForCausalLM", "Gemma4UnifiedTextModel", "gemma4",
     TranslateGemma4Unified},
    {"gemma4_unified", "Gemma4UnifiedForConditionalGeneration", "Gemma4UnifiedModel", "gemma4",
     TranslateGemma4Unified, true},
    {"gpt_oss", "GptOssForCausalLM", "GptOssModel", "gpt-oss", TranslateGptOss},
    {"gpt2", "GPT2LMHeadModel", "GPT2Model", "gpt2", TranslateGpt2},
};

bool NamesClass(const HfConfig& config, const char* name) {
  const std::vector<std::string> classes = config.Texts("architectures");
  return !classes.empty() && strcasecmp(classes[0].c_str(), name) == 0;
}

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
        (classes.empty() || NamesClass(config, row.class_name) ||
         NamesClass(config, row.bare_class_name))) {
      return &row;
    }
    supported.append(supported.empty() ? "" : ", ").append(row.class_name);
  }
  return Unimplemented(
      "architecture {:.100} (model_type \"{:.100}\") is not supported; the supported ones are {}, "
      "BertModel, BertForSequenceClassification, DistilBertModel",
      classes.empty() ? type : classes[0], type, supported);
}

StatusOr<HfModel> Translate(const nlohmann::json& object, bool has_prediction_head) {
  Status status;
  const HfConfig config(object, status);
  const StatusOr<const Architecture*> found = FindArchitecture(config);
  status.Update(found.status());
  RW_RETURN_IF_ERROR(status);
  const Architecture& architecture = **found;

  const std::string_view name = architecture.gguf_name;
  if (name != "gpt-oss" ||
      config.Section("quantization_config").Text("quant_method", "") != "mxfp4") {
    config.Section("quantization_config").Allow("quant_method", {});
    config.Allow("quantization_config", {});
  }
  const HfConfig text = architecture.multimodal ? config.Section("text_config") : config;
  text.Allow("is_causal", {"true"});
  HfBuilder out{text, has_prediction_head, {.architecture = name}};
  out.model.is_bare = NamesClass(config, architecture.bare_class_name);
  if (out.model.is_bare) out.Set(kPoolingKey, uint32_t{kGgufPoolLast});
  out.model.metadata.Set("general.architecture", std::string(name));
  out.Set("vocab_size",
          text.Size("vocab_size", name == "gemma3" ? std::optional(262208U) : std::nullopt));
  out.model.may_tie = config.Flag("tie_word_embeddings", text.Flag("tie_word_embeddings", true));
  architecture.translate(out);
  RW_RETURN_IF_ERROR(status);
  return std::move(out.model);
}

// A model that has a head is still of use for text when its embeddings cannot be made.
Status ReadDecoderModules(const std::filesystem::path& folder, HfModel& model) {
  if (std::error_code ignored; !exists(folder / kModulesFile, ignored)) return OkStatus();
  HfModel embedder = model;
  const Status read = ReadSentenceModules(folder, embedder);
  if (absl::IsUnimplemented(read) && !model.is_bare) {
    model.Set(kNoEmbeddingsKey, std::string(Message(read)));
    return OkStatus();
  }
  RW_RETURN_IF_ERROR(read);
  model = std::move(embedder);
  return ReadInputLimit(folder, model);
}

}  // namespace

Status RefuseAdapter(const std::filesystem::path& folder) {
  if (std::error_code ignored; !exists(folder / kAdapterConfigFile, ignored)) return OkStatus();
  return Unimplemented(
      "{} has {}, but adapters are not supported; merge it with PEFT's merge_and_unload(), or "
      "remove that file to serve the weights without it",
      folder.string(), kAdapterConfigFile);
}

StatusOr<HfModel> ReadHfModel(const std::filesystem::path& folder, bool has_prediction_head) {
  RW_RETURN_IF_ERROR(RefuseAdapter(folder));
  const std::string path = folder / kHfConfigFile;
  RW_ASSIGN_OR_RETURN(const nlohmann::json object, ReadJsonFile(path));
  if (IsBertConfig(object)) return ReadBertModel(folder, object);
  StatusOr<HfModel> model = Translate(object, has_prediction_head);
  RW_RETURN_IF_ERROR(WithContext(model.status(), path));
  RW_RETURN_IF_ERROR(WithContext(ReadDecoderModules(folder, *model), folder.string()));
  RW_RETURN_IF_ERROR(ReadHfSampling(folder, model->metadata));
  return model;
}

}  // namespace ropewalk
