// Qwen3.5 and its successors: Gated DeltaNet in most layers and gated attention in the rest, each
// followed by an MLP, or by experts beside a shared one.
#include <algorithm>
#include <utility>
#include <vector>

#include "runtime/models/architectures.h"
#include "runtime/models/settings.h"
#include "runtime/models/transformer.h"

namespace ropewalk {
namespace {

Status ReadDeltaNet(const ModelSettings& settings, DeltaNetShape& shape) {
  StateLayout& state = shape.state;
  RW_ASSIGN_OR_RETURN(state.taps, settings.Count("ssm.conv_kernel", 1, kMaxDeltaTaps));
  RW_ASSIGN_OR_RETURN(state.head_dim, settings.Count("ssm.state_size", 32, kMaxDeltaHeadDim));
  RW_ASSIGN_OR_RETURN(state.heads, settings.Count("ssm.time_step_rank", 1, kMaxHeads));
  RW_ASSIGN_OR_RETURN(shape.key_heads, settings.Count("ssm.group_count", 1, state.heads));
  if (state.head_dim % 32 != 0) {
    return Unimplemented("{} is {}, but must be a multiple of 32", settings.Key("ssm.state_size"),
                         state.head_dim);
  }
  return settings.Count("ssm.inner_size", shape.value_width(), shape.value_width()).status();
}

TransformerBlock LoadQwen35Block(const ModelConfig& config, const WeightScope& scope, int layer) {
  const auto norm = [&](const char* name) {
    return RmsNorm(scope / name, config.width, config.norm_epsilon);
  };
  const auto mixer = [&]() -> decltype(TransformerBlock::mixer) {
    if (!config.recurrent[layer]) {
      return LoadAttention(config, scope, layer, {.head_norms = true, .gated = true});
    }
    const auto index = std::count(config.recurrent.begin(), config.recurrent.begin() + layer, true);
    return DeltaNet(scope, config.width, config.delta_net, static_cast<int>(index),
                    config.norm_epsilon);
  };
  TransformerBlock block = {norm("attn_norm"), mixer(), norm("post_attention_norm")};
  const bool has_experts = config.experts.count > 0;
  block.mlp = LoadMlp(scope, config.width, config.hidden_width, has_experts ? "_shexp" : "");
  if (has_experts) {
    block.experts.emplace(scope, config.width, config.experts);
    block.mlp_gate.emplace(scope / "ffn_gate_inp_shexp", config.width, 1, Bias::kNone);
  }
  return block;
}

PredictionHead LoadPredictionHead(const ModelConfig& config, const WeightScope& scope) {
  WeightStore& store = scope.store();
  const WeightScope own = scope / "nextn";
  const auto norm = [&](const char* name) {
    return RmsNorm(own / name, config.width, config.norm_epsilon);
  };
  // One matrix takes the token and the state side by side.
  const auto half = [&](int which) {
    return Linear(store.backend(),
                  store.LoadHalfOfColumns(own.Name("eh_proj.weight"), config.width, which));
  };
  // Drafts change no output, so they leave the fingerprint alone.
  const uint64_t hash = store.hash();
  PredictionHead head = {LoadQwen35Block(config, scope, config.layers),
                         norm("enorm"),
                         norm("hnorm"),
                         half(0),
                         half(1),
                         norm("shared_head_norm")};
  store.RestoreHash(hash);
  return head;
}

}  // namespace

Status ConfigureQwen35(const ModelSettings& settings, ModelConfig& config) {
  RW_ASSIGN_OR_RETURN(config.draft_layers,
                      settings.Count("nextn_predict_layers", 0, config.layers - 1, 0));
  RW_ASSIGN_OR_RETURN(const int interval,
                      settings.Count("full_attention_interval", 1, kMaxWidth, 4));
  RW_ASSIGN_OR_RETURN(config.recurrent,
                      settings.Pattern("attention.recurrent_layers", config.layers, interval));
  config.layers -= config.draft_layers;
  std::fill(config.recurrent.begin() + config.layers, config.recurrent.end(), false);
  config.delta_net.state.layers = static_cast<int>(std::ranges::count(config.recurrent, true));
  if (config.delta_net.state.layers == config.layers || config.sliding_window > 0) {
    return Unimplemented("a {} model needs a layer of full attention, and no sliding window",
                         config.architecture);
  }
  config.has_gates = true;
  // A state has seen every token, and cannot forget some.
  config.can_shift = false;
  return ReadDeltaNet(settings, config.delta_net);
}

Status ConfigureQwen35Moe(const ModelSettings& settings, ModelConfig& config) {
  RW_ASSIGN_OR_RETURN(config.hidden_width,
                      settings.Count("expert_shared_feed_forward_length", 1, kMaxWidth));
  RW_RETURN_IF_ERROR(ReadExperts(settings, config));
  return ConfigureQwen35(settings, config);
}

std::unique_ptr<Model> BuildQwen35(const ModelConfig& config, const WeightScope& root) {
  std::vector<TransformerBlock> blocks;
  blocks.reserve(config.layers);
  for (int layer = 0; layer < config.layers; ++layer) {
    blocks.push_back(LoadQwen35Block(config, root / "blk" / layer, layer));
  }
  std::optional<PredictionHead> head;
  if (config.predicts) head = LoadPredictionHead(config, root / "blk" / config.layers);
  for (int i = 0; i < config.draft_layers; ++i) {
    root.store().Skip((root / "blk" / (config.layers + i)).Name(""));
  }
  return std::make_unique<Transformer>(
      config, root, std::move(blocks),
      RmsNorm(root / "output_norm", config.width, config.norm_epsilon), std::move(head));
}

}  // namespace ropewalk
