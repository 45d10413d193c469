#include "runtime/formats/hf_bert.h"

#include <array>
#include <nlohmann/json.hpp>
#include <string>

#include "runtime/formats/embedding_keys.h"
#include "runtime/formats/hf_config.h"
#include "runtime/formats/hf_sentence_files.h"

namespace ropewalk {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::array kBlockNames = {"attn_q",           "attn_k", "attn_v",   "attn_output",
                                    "attn_output_norm", "ffn_up", "ffn_down", "layer_output_norm"};

// What a family calls its settings and its modules.
struct Family {
  const char* model_type;
  const char* prefix;
  const char *layers, *width, *hidden_width, *heads, *activation;
  const char* block;
  std::array<const char*, kBlockNames.size()> modules;
};

constexpr Family kFamilies[] = {
    {"bert",
     "bert.",
     "num_hidden_layers",
     "hidden_size",
     "intermediate_size",
     "num_attention_heads",
     "hidden_act",
     "encoder.layer",
     {"attention.self.query", "attention.self.key", "attention.self.value",
      "attention.output.dense", "attention.output.LayerNorm", "intermediate.dense", "output.dense",
      "output.LayerNorm"}},
    {"distilbert",
     "distilbert.",
     "n_layers",
     "dim",
     "hidden_dim",
     "n_heads",
     "activation",
     "transformer.layer",
     {"attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin", "sa_layer_norm",
      "ffn.lin1", "ffn.lin2", "output_layer_norm"}},
};

const Family* FindFamily(const Json& config) {
  for (const Family& family : kFamilies) {
    if (config.contains("model_type") && config.at("model_type") == family.model_type) {
      return &family;
    }
  }
  return nullptr;
}

void AddModule(const std::string& stored, const std::string& gguf, HfModel& model) {
  for (const char* suffix : {".weight", ".bias"}) {
    model.tensors.push_back({stored + suffix, gguf + suffix});
  }
}

void ReadBody(const Family& family, const HfConfig& config, HfModel& model) {
  config.Allow(family.activation, {R"("gelu")"});
  config.Allow("position_embedding_type", {R"("absolute")"});
  config.Allow("is_decoder", {"false"});
  config.Allow("quantization_config", {});
  const uint32_t layers = config.Size(family.layers, {}, 1, kMaxHfLayers);
  Metadata& metadata = model.metadata;
  metadata.Set("general.architecture", std::string(kEncoderArchitecture));
  metadata.Set("bert.vocab_size", config.Size("vocab_size"));
  metadata.Set("bert.block_count", layers);
  metadata.Set("bert.context_length", config.Size("max_position_embeddings", 512));
  metadata.Set("bert.embedding_length", config.Size(family.width));
  metadata.Set("bert.feed_forward_length", config.Size(family.hidden_width));
  metadata.Set("bert.attention.head_count", config.Size(family.heads));
  metadata.Set("bert.attention.layer_norm_epsilon", config.Positive("layer_norm_eps", 1e-12F));
  metadata.Set("bert.attention.causal", false);

  const bool has_types = &family == kFamilies;
  metadata.Set("tokenizer.ggml.token_type_count",
               has_types ? config.Size("type_vocab_size", 2) : uint32_t{1});
  model.prefix = family.prefix;
  model.may_tie = true;
  // The heads that pretraining used.
  model.unused = {"cls.", "pooler.", "vocab_"};
  model.tensors = {{"embeddings.word_embeddings.weight", "token_embd.weight"},
                   {"embeddings.position_embeddings.weight", "position_embd.weight"}};
  if (has_types) {
    model.tensors.push_back({"embeddings.token_type_embeddings.weight", "token_types.weight"});
  }
  AddModule("embeddings.LayerNorm", "token_embd_norm", model);
  for (uint32_t layer = 0; layer < layers; ++layer) {
    for (size_t i = 0; i < kBlockNames.size(); ++i) {
      AddModule(fmt::format("{}.{}.{}", family.block, layer, family.modules[i]),
                fmt::format("blk.{}.{}", layer, kBlockNames[i]), model);
    }
  }
}

void SetActivation(const HfConfig& config, const char* key, HfModel& model) {
  if (!config.Has(key)) return;
  const std::string name = config.Text(key, "");
  if (!name.ends_with(".Identity") && !name.ends_with(".Sigmoid")) config.Allow(key, {});
  model.Set(kSigmoidKey, name.ends_with(".Sigmoid"));
}

void ReadClassifier(const HfConfig& config, HfModel& model) {
  AddModule("pooler.dense", "cls", model);
  AddModule("classifier", "cls.output", model);
  model.Set(kPoolingKey, uint32_t{kGgufPoolRank});
  model.Set(kSigmoidKey, true);
  SetActivation(config, "sbert_ce_default_activation_function", model);
  SetActivation(config.Section("sentence_transformers"), "activation_fn", model);
}

}  // namespace

bool IsBertConfig(const Json& config) { return FindFamily(config) != nullptr; }

StatusOr<HfModel> ReadBertModel(const fs::path& folder, const Json& object) {
  const Family& family = *FindFamily(object);
  Status status;
  const HfConfig config(object, status);
  HfModel model = {.architecture = kEncoderArchitecture};
  ReadBody(family, config, model);
  const std::vector<std::string> classes = config.Texts("architectures");
  const std::string name = classes.empty() ? "BertModel" : classes[0];
  const bool ranks = name == "BertForSequenceClassification";
  if (ranks) {
    ReadClassifier(config, model);
    const size_t labels = object.contains("id2label") ? object.at("id2label").size() : 2;
    if (labels != 1) {
      config.Fail(
          Unimplemented("a classifier with {} labels is not supported; a reranker has 1", labels));
    }
  } else if (!name.ends_with("Model") && !name.ends_with("ForMaskedLM") &&
             !name.ends_with("ForPreTraining")) {
    config.Fail(Unimplemented("architecture {:.100} is not supported", name));
  }
  RW_RETURN_IF_ERROR(WithContext(status, (folder / kHfConfigFile).string()));

  if (ranks) {
    status = ReadOptionalConfig(folder, kSentenceModelFile, [&](const HfConfig& file) {
      SetActivation(file, "activation_fn", model);
    });
  } else {
    model.is_bare = true;
    model.Set(kPoolingKey, uint32_t{kGgufPoolMean});
    status = ReadSentenceModules(folder, model);
  }
  if (status.ok()) status = ReadInputLimit(folder, model);
  RW_RETURN_IF_ERROR(WithContext(status, folder.string()));
  return model;
}

}  // namespace ropewalk
