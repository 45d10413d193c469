#include "runtime/encoder/bert.h"

#include "base/trace.h"
#include "runtime/formats/embedding_keys.h"

namespace ropewalk {
namespace {

constexpr int kMaxLayers = 1024;
constexpr int kMaxWidth = 1 << 20;
constexpr int kMaxVocabSize = 1 << 22;
constexpr int kMaxPositions = 1 << 16;

StatusOr<int> InRange(std::string_view what, const StatusOr<int64_t>& value, int least, int most) {
  RW_RETURN_IF_ERROR(value.status());
  if (*value >= least && *value <= most) return static_cast<int>(*value);
  return InvalidArgument("{} is {}, but must be from {} to {}", what, *value, least, most);
}

StatusOr<int> RowsOf(const Checkpoint& checkpoint, std::string_view name, int least, int most) {
  const TensorInfo* table = checkpoint.Find(name);
  return InRange(fmt::format("the row count of {}", name), table != nullptr ? table->rows() : 0,
                 least, most);
}

Status RefuseUnsupported(const Metadata& metadata, const BertConfig& config) {
  RW_ASSIGN_OR_RETURN(const bool causal, metadata.GetBool("bert.attention.causal", false));
  if (causal) return Unimplemented("bert.attention.causal is true, which is not supported");
  // RoBERTa's pairs have a second separator between them. WordPiece's have one, whatever it says.
  RW_ASSIGN_OR_RETURN(const bool separates,
                      metadata.GetBool("tokenizer.ggml.add_sep_token", false));
  if (separates && config.usage.made_for == ModelJob::kRank &&
      metadata.GetString("tokenizer.ggml.model").value_or("") != "bert") {
    return Unimplemented("tokenizer.ggml.add_sep_token is supported only with WordPiece");
  }
  return OkStatus();
}

}  // namespace

StatusOr<BertConfig> BertConfig::Read(const Checkpoint& checkpoint) {
  const Metadata& metadata = checkpoint.metadata();
  const auto count = [&](std::string_view key, int most) {
    return InRange(key, metadata.GetInt(key), 1, most);
  };
  BertConfig config;
  RW_ASSIGN_OR_RETURN(config.layers, count("bert.block_count", kMaxLayers));
  RW_ASSIGN_OR_RETURN(config.width, count("bert.embedding_length", kMaxWidth));
  RW_ASSIGN_OR_RETURN(config.hidden_width, count("bert.feed_forward_length", kMaxWidth));
  RW_ASSIGN_OR_RETURN(config.heads, count("bert.attention.head_count", config.width));
  if (config.width % config.heads != 0 || config.width / config.heads > kMaxHeadDim) {
    return InvalidArgument("a width of {} does not make {} equal heads of at most {}", config.width,
                           config.heads, kMaxHeadDim);
  }
  RW_ASSIGN_OR_RETURN(const double epsilon, metadata.GetFloat("bert.attention.layer_norm_epsilon"));
  if (!(epsilon >= 0 && epsilon <= 1)) {
    return InvalidArgument("bert.attention.layer_norm_epsilon is {}, but must be from 0 to 1",
                           epsilon);
  }
  config.norm_epsilon = static_cast<float>(epsilon);
  RW_ASSIGN_OR_RETURN(config.vocab_size, RowsOf(checkpoint, "token_embd.weight", 1, kMaxVocabSize));
  RW_ASSIGN_OR_RETURN(config.positions,
                      RowsOf(checkpoint, "position_embd.weight", 1, kMaxPositions));
  RW_ASSIGN_OR_RETURN(config.token_types,
                      RowsOf(checkpoint, "token_types.weight", 0, kMaxPositions));
  RW_ASSIGN_OR_RETURN(config.sigmoid, metadata.GetBool(fmt::format("bert.{}", kSigmoidKey), false));
  RW_ASSIGN_OR_RETURN(config.usage, EmbeddingUsage::Read(checkpoint));
  RW_RETURN_IF_ERROR(RefuseUnsupported(metadata, config));
  return config;
}

std::string BertConfig::Describe() const {
  return fmt::format("bert {} {} {} {} {}", layers, heads, norm_epsilon, sigmoid, usage.Describe());
}

Bert::Bert(const BertConfig& config, const WeightScope& root)
    : tokens_(root / "token_embd", config.vocab_size, config.width),
      positions_(root / "position_embd", config.positions, config.width),
      embedding_norm_(root / "token_embd_norm", config.width, config.norm_epsilon,
                      Bias::kRequired) {
  const int width = config.width;
  if (config.token_types > 0) token_types_.emplace(root / "token_types", config.token_types, width);
  for (int layer = 0; layer < config.layers; ++layer) {
    const WeightScope scope = root / "blk" / layer;
    const auto square = [&](std::string_view name) {
      return Linear(scope / name, width, width, Bias::kRequired);
    };
    const auto norm = [&](std::string_view name) {
      return LayerNorm(scope / name, width, config.norm_epsilon, Bias::kRequired);
    };
    blocks_.push_back({
        {square("attn_q"), square("attn_k"), square("attn_v"), square("attn_output")},
        norm("attn_output_norm"),
        {.up = Linear(scope / "ffn_up", width, config.hidden_width, Bias::kRequired),
         .down = Linear(scope / "ffn_down", config.hidden_width, width, Bias::kRequired),
         .gelu = Epilogue::kGeluErf},
        norm("layer_output_norm"),
    });
  }
  if (config.usage.output != EncoderOutput::kScore) return;
  if (root.Has("cls.weight")) pooler_.emplace(root / "cls", width, width, Bias::kIfPresent);
  classifier_.emplace(root / "cls.output", width, 1, Bias::kIfPresent);
}

void Bert::Forward(const Step& step, std::span<const int32_t> token_types, Activations& act) const {
  act.Resize(step.rows());
  tokens_.Forward(step.token_ids, act.x);
  if (token_types_) token_types_->AddTo(token_types, act.x);
  positions_.AddTo(step.positions, act.x);
  embedding_norm_.Forward(act.x, act.x);
  for (const Block& block : blocks_) {
    const TraceSpan span("Block");
    block.attention.AddTo(step, act);
    block.attention_norm.Forward(act.x, act.x);
    block.mlp.AddTo(act.x, act.hidden, act.x);
    block.mlp_norm.Forward(act.x, act.x);
  }
}

}  // namespace ropewalk
