#include "runtime/models/hf_builder.h"

#include <fmt/format.h>

#include <system_error>
#include <utility>

#include "runtime/formats/embedding_keys.h"
#include "runtime/formats/hf_side_files.h"

namespace ropewalk::models {
namespace {

formats::Rearrangement PlusOne(int64_t size) {
  return {.source_shape = {size}, .shape = {size}, .convert = [](float x) { return x + 1; }};
}

// A model that has a head is still of use for text when its embeddings cannot be made.
Status ReadDecoderModules(const std::filesystem::path& folder, formats::HfModel& model) {
  if (std::error_code ignored; !exists(folder / formats::kModulesFile, ignored)) return OkStatus();
  formats::HfModel embedder = model;
  const Status read = formats::ReadSentenceModules(folder, embedder);
  if (absl::IsUnimplemented(read) && !model.is_bare) {
    model.Set(formats::kNoEmbeddingsKey, std::string(Message(read)));
    return OkStatus();
  }
  RW_RETURN_IF_ERROR(read);
  model = std::move(embedder);
  return formats::ReadInputLimit(folder, model);
}

}  // namespace

Status ReadDecoderFolder(const std::filesystem::path& folder, formats::HfModel& model) {
  RW_RETURN_IF_ERROR(WithContext(ReadDecoderModules(folder, model), folder.string()));
  return formats::ReadHfSampling(folder, model.metadata);
}

void HfBuilder::BeginDecoder(std::optional<uint32_t> default_vocab_size, const char* quant_method) {
  const formats::HfConfig quantization = whole.Section("quantization_config");
  if (quant_method == nullptr || quantization.Text("quant_method", "") != quant_method) {
    quantization.Allow("quant_method", {});
    whole.Allow("quantization_config", {});
  }
  config.Allow("is_causal", {"true"});
  if (model.is_bare) Set(formats::kPoolingKey, uint32_t{formats::kGgufPoolLast});
  model.metadata.Set("general.architecture", std::string(model.architecture));
  Set("vocab_size", config.Size("vocab_size", default_vocab_size));
  model.may_tie = whole.Flag("tie_word_embeddings", config.Flag("tie_word_embeddings", true));
}

HfSizes HfBuilder::SetSizes(const HfSizes& defaults) {
  const auto unless_zero = [](uint32_t size) {
    return size > 0 ? std::optional(size) : std::nullopt;
  };
  HfSizes sizes;
  sizes.layers = config.Size("num_hidden_layers", {}, 1, kMaxHfLayers);
  sizes.context = config.Size("max_position_embeddings", defaults.context);
  sizes.width = config.Size("hidden_size");
  sizes.heads = config.Size("num_attention_heads", unless_zero(defaults.heads));
  sizes.kv_heads =
      config.Size("num_key_value_heads", unless_zero(defaults.kv_heads).value_or(sizes.heads));
  sizes.head_size =
      config.Size("head_dim", unless_zero(defaults.head_size).value_or(sizes.width / sizes.heads));
  Set("block_count", sizes.layers);
  Set("context_length", sizes.context);
  Set("embedding_length", sizes.width);
  Set("attention.head_count", sizes.heads);
  Set("attention.head_count_kv", sizes.kv_heads);
  Set("attention.key_length", sizes.head_size);
  Set("attention.value_length", sizes.head_size);
  Set("attention.layer_norm_rms_epsilon", config.Positive("rms_norm_eps", defaults.epsilon));
  model.prefix = "model.";
  model.head_size = sizes.head_size;
  Add({"embed_tokens", "token_embd"}, false);
  return sizes;
}

std::vector<bool> HfBuilder::LayersOfType(std::string_view type, uint32_t layers,
                                          uint32_t period) const {
  const std::vector<std::string> types = config.Texts("layer_types");
  for (const std::string& given : types) {
    if (given == "full_attention" || given == type) continue;
    config.Fail(Unimplemented("layer_types: \"{:.100}\" is not supported", given));
  }
  if (!types.empty() && types.size() != layers) {
    config.Fail(InvalidArgument("layer_types has {} entries for {} layers", types.size(), layers));
  }
  std::vector<bool> has_type(layers);
  for (uint32_t i = 0; i < layers; ++i) {
    has_type[i] = i < types.size() ? types[i] == type : (i + 1) % period != 0;
  }
  return has_type;
}

void HfBuilder::Add(const formats::HfTensor& module, bool bias) {
  formats::HfTensor& weight = model.tensors.emplace_back(module);
  weight.stored_name += ".weight";
  weight.gguf_name += ".weight";
  if (!bias) return;
  model.tensors.push_back(
      {module.stored_name + ".bias", module.gguf_name + ".bias", false, module.rotary_heads});
}

void HfBuilder::AddToLayer(std::string_view from, std::string_view to, bool bias,
                           int64_t rotary_heads) {
  Add({StoredName(from), fmt::format("blk.{}.{}", layer, to), false, rotary_heads}, bias);
}

void HfBuilder::Map(std::string_view from, std::string_view to,
                    std::optional<formats::Rearrangement> form) {
  model.tensors.push_back({.stored_name = StoredName(from),
                           .gguf_name = fmt::format("blk.{}.{}", layer, to),
                           .form = std::move(form)});
}

void HfBuilder::AddShiftedNorm(std::string_view from, std::string_view to, int64_t size) {
  Map(fmt::format("{}.weight", from), fmt::format("{}.weight", to), PlusOne(size));
}

void HfBuilder::MapShiftedNorm(const std::string& from, const std::string& to, int64_t size) {
  model.tensors.push_back({.stored_name = from, .gguf_name = to, .form = PlusOne(size)});
}

std::string HfBuilder::StoredName(std::string_view within_layer) const {
  return fmt::format("{}.{}", stored_layer.empty() ? fmt::format("layers.{}", layer) : stored_layer,
                     within_layer);
}

void HfBuilder::AddQkv(bool bias, const HfSizes* paired) {
  AddToLayer("self_attn.q_proj", "attn_q", bias, paired != nullptr ? paired->heads : 0);
  AddToLayer("self_attn.k_proj", "attn_k", bias, paired != nullptr ? paired->kv_heads : 0);
  AddToLayer("self_attn.v_proj", "attn_v", bias);
}

void HfBuilder::AddMlp(const std::string& from, const std::string& suffix) {
  for (const char* part : {"gate", "up", "down"}) {
    AddToLayer(fmt::format("{}.{}_proj", from, part), fmt::format("ffn_{}{}", part, suffix));
  }
}

void HfBuilder::AddExperts(const std::string& from, int64_t count, int64_t width, int64_t hidden) {
  const auto add_each = [&](const char* part, const std::vector<int64_t>& shape) {
    Map(fmt::format("{}.{{}}.{}_proj.weight", from, part), fmt::format("ffn_{}_exps.weight", part),
        formats::Rearrangement{
            .source_shape = shape, .shape = shape, .storage = formats::Rearrangement::kStacked});
  };
  for (const int half : {0, 1}) {
    const char* part = half == 0 ? "gate" : "up";
    Map(from + ".gate_up_proj", fmt::format("ffn_{}_exps.weight", part),
        formats::Rearrangement{{count, 2 * hidden, width},
                               {count, hidden, width},
                               [=](int64_t row) { return row + (row / hidden + half) * hidden; }});
    add_each(part, {count, hidden, width});
  }
  Map(from + ".down_proj", "ffn_down_exps.weight",
      formats::Rearrangement{{count, width, hidden}, {count, width, hidden}});
  add_each("down", {count, width, hidden});
}

}  // namespace ropewalk::models
