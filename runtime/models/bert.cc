// BERT and DistilBERT: learned positions, attention in both directions, and a norm after each sum.
#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/trace.h"
#include "runtime/formats/embedding_keys.h"
#include "runtime/formats/hf_side_files.h"
#include "runtime/models/family.h"
#include "runtime/nn/mixers.h"

namespace ropewalk::models {
namespace {

struct BertConfig {
  explicit BertConfig(ModelSettings& settings)
      : layers(settings.Count("block_count", 1, kMaxLayers)),
        width(settings.Count("embedding_length", 1, kMaxWidth)),
        hidden_width(settings.Count("feed_forward_length", 1, kMaxWidth)),
        heads(settings.Count("attention.head_count", 1, width)) {
    if (width % heads != 0 || width / heads > kMaxHeadDim) {
      settings.Fail(InvalidArgument("a width of {} does not make {} equal heads of at most {}",
                                    width, heads, kMaxHeadDim));
    }
    norm_epsilon = settings.Number("attention.layer_norm_epsilon", 0, 1);
    vocab_size = settings.RowsOf("token_embd.weight", kMaxVocabSize);
    constexpr int kMostRows = 1 << 16;
    // Before its download, a folder has no such table.
    positions = settings.HasTensor("position_embd.weight")
                    ? settings.RowsOf("position_embd.weight", kMostRows)
                    : settings.Count("context_length", 1, kMostRows);
    if (settings.HasTensor("token_types.weight")) {
      token_types = settings.RowsOf("token_types.weight", kMostRows);
    }
  }

  int layers, width, hidden_width, heads;
  float norm_epsilon = 0;
  int vocab_size = 0;
  int positions = 0;
  int token_types = 0;
};

class Bert final : public Model {
 public:
  Bert(const BertConfig& config, const nn::WeightScope& root, bool ranks)
      : x_(root.needs().AddScratch(nn::Lifetime::kPass, config.width)[0]),
        tokens_(root, config.vocab_size, config.width),
        positions_(root / "position_embd", config.positions, config.width),
        embedding_norm_(root / "token_embd_norm", config.width, config.norm_epsilon,
                        nn::Bias::kRequired) {
    const int width = config.width;
    nn::Needs& needs = root.needs();
    if (config.token_types > 0) types_.emplace(root / "token_types", config.token_types, width);
    // Keys and values are needed only within a layer, so all layers use the same pages.
    const nn::PagedCache cache =
        needs.AddCache({.heads = config.heads, .head_dim = width / config.heads, .causal = false});
    for (int layer = 0; layer < config.layers; ++layer) {
      const nn::WeightScope scope = root / "blk" / layer;
      const auto square = [&](std::string_view name) {
        return nn::Linear(scope / name, width, width, nn::Bias::kRequired);
      };
      const auto norm = [&](std::string_view name) {
        return nn::LayerNorm(scope / name, width, config.norm_epsilon, nn::Bias::kRequired);
      };
      blocks_.push_back({
          {needs,
           {square("attn_q"), square("attn_k"), square("attn_v"), square("attn_output")},
           cache},
          norm("attn_output_norm"),
          {needs,
           {.up = nn::Linear(scope / "ffn_up", width, config.hidden_width, nn::Bias::kRequired),
            .down = nn::Linear(scope / "ffn_down", config.hidden_width, width, nn::Bias::kRequired),
            .gelu = Epilogue::kGeluErf}},
          norm("layer_output_norm"),
      });
    }
    if (!ranks) return;
    if (root.Has("cls.weight")) pooler_.emplace(root / "cls", width, width, nn::Bias::kIfPresent);
    classifier_.emplace(root / "cls.output", width, 1, nn::Bias::kIfPresent);
    pooled_ = needs.AddScratch(nn::Lifetime::kLayer, width)[0];
  }

  Rows Forward(nn::Pass pass) const override {
    const Rows x = pass[x_];
    pass.step.causal = false;
    pass.backend.BeginStep(pass.step);
    tokens_.Forward(pass, x);
    if (types_) {
      std::vector<int32_t> types(pass.token_types.begin(), pass.token_types.end());
      for (int32_t& type : types) type = std::min(type, types_->table().rows - 1);
      types_->Forward(pass, types, x, /*add=*/true);
    }
    positions_.Forward(pass, pass.step.positions, x, /*add=*/true);
    embedding_norm_.Forward(pass, x, x);
    for (const Block& block : blocks_) {
      const TraceSpan span("Block");
      block.attention.Forward(pass, x, x, /*add=*/true);
      block.attention_norm.Forward(pass, x, x);
      block.mlp.Forward(pass, x, x, /*add=*/true);
      block.mlp_norm.Forward(pass, x, x);
    }
    pass.KeepOutputRows({x_});
    return pass[x_];
  }

  // Only for a ranker: classifier(tanh(pooler(first token))).
  void Logits(const nn::Pass& pass, Rows hidden, Rows logits) const override {
    if (!pooler_) return classifier_->Forward(pass, hidden, logits);
    const Rows pooled = pass[pooled_].Slice(0, hidden.count);
    pooler_->Forward(pass, hidden, pooled);
    std::vector<float> host(pooled.count * Rows::Stride(pooled.width));
    pass.backend.Download(pooled.data, std::as_writable_bytes(std::span(host)));
    const Rows on_host = {host.data(), pooled.count, pooled.width};
    for (int row = 0; row < pooled.count; ++row) ApplyTanh(std::span(on_host[row], pooled.width));
    pass.backend.Upload(std::as_bytes(std::span(host)), pooled.data);
    classifier_->Forward(pass, pooled, logits);
  }

 private:
  struct Block {
    nn::Attention attention;
    nn::LayerNorm attention_norm;
    nn::Mlp mlp;
    nn::LayerNorm mlp_norm;
  };

  nn::Scratch x_, pooled_;
  nn::TokenEmbedding tokens_;
  nn::Embedding positions_;
  std::optional<nn::Embedding> types_;
  nn::LayerNorm embedding_norm_;
  std::vector<Block> blocks_;
  std::optional<nn::Linear> pooler_, classifier_;
};

ModelConfig ReadBert(ModelSettings& settings) {
  const BertConfig config(settings);
  const EmbeddingUsage usage = EmbeddingUsage::Read(settings, /*encoder=*/true);
  const bool ranks = usage.made_for == ModelJob::kRank;
  if (settings.Flag("attention.causal", false)) {
    settings.Fail(Unimplemented("bert.attention.causal is true, which is not supported"));
  }
  // RoBERTa's pairs have a second separator between them. WordPiece's have one, whatever it says.
  const formats::Metadata& metadata = settings.metadata();
  if (settings.Take(metadata.GetBool("tokenizer.ggml.add_sep_token", false)) && ranks &&
      metadata.GetString("tokenizer.ggml.model").value_or("") != "bert") {
    settings.Fail(Unimplemented("tokenizer.ggml.add_sep_token is supported only with WordPiece"));
  }
  return {.description = fmt::format("bert {} {} {} {} {}", config.layers, config.heads,
                                     config.norm_epsilon, usage.sigmoid, usage.Describe()),
          .width = config.width,
          .vocab_size = config.vocab_size,
          .logit_width = 1,
          .context = config.positions,
          .headless = true,
          .embedding = usage,
          .build = [config, ranks](const nn::WeightScope& root) {
            return std::make_unique<Bert>(config, root, ranks);
          }};
}

constexpr std::array kBlockNames = {"attn_q",           "attn_k", "attn_v",   "attn_output",
                                    "attn_output_norm", "ffn_up", "ffn_down", "layer_output_norm"};

// What a folder calls its settings and its modules.
struct BertNames {
  const char* prefix;
  const char *layers, *width, *hidden_width, *heads, *activation;
  const char* block;
  std::array<const char*, kBlockNames.size()> modules;
  bool has_types;
};

constexpr BertNames kBertNames = {
    "bert.",
    "num_hidden_layers",
    "hidden_size",
    "intermediate_size",
    "num_attention_heads",
    "hidden_act",
    "encoder.layer",
    {"attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense",
     "attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm"},
    true};
constexpr BertNames kDistilBertNames = {
    "distilbert.",
    "n_layers",
    "dim",
    "hidden_dim",
    "n_heads",
    "activation",
    "transformer.layer",
    {"attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin", "sa_layer_norm",
     "ffn.lin1", "ffn.lin2", "output_layer_norm"},
    false};

void SetActivation(const formats::HfConfig& config, const char* key, formats::HfModel& model) {
  if (!config.Has(key)) return;
  const std::string name = config.Text(key, "");
  if (!name.ends_with(".Identity") && !name.ends_with(".Sigmoid")) config.Allow(key, {});
  model.Set(formats::kSigmoidKey, name.ends_with(".Sigmoid"));
}

void TranslateBertHead(HfBuilder& out) {
  const formats::HfConfig& config = out.config;
  const std::vector<std::string> classes = config.Texts("architectures");
  const std::string name = classes.empty() ? "BertModel" : classes[0];
  out.model.is_bare = name != "BertForSequenceClassification";
  out.Set(formats::kPoolingKey,
          uint32_t{out.model.is_bare ? formats::kGgufPoolMean : formats::kGgufPoolRank});
  if (out.model.is_bare) {
    if (name.ends_with("Model") || name.ends_with("ForMaskedLM") ||
        name.ends_with("ForPreTraining"))
      return;
    return config.Fail(Unimplemented("architecture {:.100} is not supported", name));
  }
  out.Add({"pooler.dense", "cls"}, true);
  out.Add({"classifier", "cls.output"}, true);
  out.Set(formats::kSigmoidKey, true);
  SetActivation(config, "sbert_ce_default_activation_function", out.model);
  SetActivation(config.Section("sentence_transformers"), "activation_fn", out.model);
  const size_t labels = config.Has("id2label") ? config.Section("id2label").Keys().size() : 2;
  if (labels != 1) {
    config.Fail(
        Unimplemented("a classifier with {} labels is not supported; a reranker has 1", labels));
  }
}

template <const BertNames& kNames>
void TranslateBert(HfBuilder& out) {
  const formats::HfConfig& config = out.config;
  config.Allow(kNames.activation, {R"("gelu")"});
  config.Allow("position_embedding_type", {R"("absolute")"});
  config.Allow("is_decoder", {"false"});
  config.Allow("quantization_config", {});
  const uint32_t layers = config.Size(kNames.layers, {}, 1, kMaxHfLayers);
  formats::HfModel& model = out.model;
  model.metadata.Set("general.architecture", std::string(model.architecture));
  out.Set("vocab_size", config.Size("vocab_size"));
  out.Set("block_count", layers);
  out.Set("context_length", config.Size("max_position_embeddings", 512));
  out.Set("embedding_length", config.Size(kNames.width));
  out.Set("feed_forward_length", config.Size(kNames.hidden_width));
  out.Set("attention.head_count", config.Size(kNames.heads));
  out.Set("attention.layer_norm_epsilon", config.Positive("layer_norm_eps", 1e-12F));
  out.Set("attention.causal", false);
  model.metadata.Set("tokenizer.ggml.token_type_count",
                     kNames.has_types ? config.Size("type_vocab_size", 2) : uint32_t{1});

  model.prefix = kNames.prefix;
  model.may_tie = model.may_lowercase = true;
  // The heads that pretraining used.
  model.unused = {"cls.", "pooler.", "vocab_"};
  out.Add({"embeddings.word_embeddings", "token_embd"}, false);
  out.AddTable("embeddings.position_embeddings", "position_embd");
  if (kNames.has_types) out.AddTable("embeddings.token_type_embeddings", "token_types");
  out.Add({"embeddings.LayerNorm", "token_embd_norm"}, true);
  for (out.layer = 0; out.layer < layers; ++out.layer) {
    out.stored_layer = fmt::format("{}.{}", kNames.block, out.layer);
    for (size_t i = 0; i < kBlockNames.size(); ++i) {
      out.AddToLayer(kNames.modules[i], kBlockNames[i], /*bias=*/true);
    }
  }
  TranslateBertHead(out);
}

Status ReadBertFolder(const std::filesystem::path& folder, formats::HfModel& model) {
  const auto read_ranker = [&](const formats::HfConfig& file) {
    SetActivation(file, "activation_fn", model);
  };
  Status status =
      model.is_bare ? formats::ReadSentenceModules(folder, model)
                    : formats::ReadOptionalConfig(folder, formats::kSentenceModelFile, read_ranker);
  if (status.ok()) status = formats::ReadInputLimit(folder, model);
  return WithContext(status, folder.string());
}

}  // namespace

extern const Family kBert = {
    "bert",
    ReadBert,
    {{"bert", "BertModel", "BertModel", TranslateBert<kBertNames>},
     {"bert", "BertForSequenceClassification", "BertModel", TranslateBert<kBertNames>},
     {"distilbert", "DistilBertModel", "DistilBertModel", TranslateBert<kDistilBertNames>}},
    ReadBertFolder,
    /*encoder=*/true};

}  // namespace ropewalk::models
