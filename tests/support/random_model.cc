#include "tests/support/random_model.h"

#include <algorithm>
#include <cmath>

#include "kernels/quant/codec.h"
#include "tests/support/device_rows.h"

namespace ropewalk {

void MemoryCheckpoint::Put(const formats::TensorInfo& tensor, std::span<const float> values) {
  std::vector<std::byte> bytes(tensor.bytes());
  if (std::ranges::count(WritableDTypes(), tensor.type, &DTypeInfo::type) > 0) {
    EncodeValues(tensor.type, values, bytes.data());
  } else {
    check::Random random(tensors_.size());
    bytes = check::RandomWeights(random, tensor.type, 1, static_cast<int>(values.size()));
  }
  Erase(tensor.name);
  tensors_.push_back(tensor);
  bytes_[tensor.name] = bytes;
}

void MemoryCheckpoint::Erase(const std::string& name) {
  std::erase_if(tensors_, [&](const formats::TensorInfo& tensor) { return tensor.name == name; });
}

std::vector<float> MemoryCheckpoint::Values(const std::string& name) const {
  const formats::TensorInfo& tensor = *Find(name);
  std::vector<float> values(tensor.rows() * tensor.columns());
  DecodeValues(tensor.type, bytes_.at(name).data(), values);
  return values;
}

Status MemoryCheckpoint::ReadRows(const formats::TensorInfo& tensor, int64_t first_row,
                                  std::span<std::byte> out) const {
  const int64_t offset = first_row * RowBytes(tensor.type, tensor.columns());
  std::copy_n(bytes_.at(tensor.name).begin() + offset, out.size(), out.begin());
  return OkStatus();
}

std::vector<RandomModelShape> EveryKindOfModel() {
  return {
      {.architecture = "llama",
       .types = {DType::kQ4_K, DType::kQ6_K, DType::kQ5_K},
       .width = 256,
       .hidden = 256,
       .heads = 4,
       .kv_heads = 1,
       .head_dim = 64},
      {.architecture = "qwen2",
       .types = {DType::kQ8_0, DType::kQ4_0, DType::kQ4_1, DType::kQ5_0, DType::kQ5_1}},
      {.architecture = "qwen3",
       .types = {DType::kBF16, DType::kF16, DType::kF32},
       .width = 50,
       .hidden = 70,
       .heads = 6,
       .head_dim = 10},
      {.architecture = "gpt2", .types = {DType::kF32}, .kv_heads = 4},
      {.architecture = "qwen3moe", .types = {DType::kF16}, .width = 32, .hidden = 20},
      {.architecture = "qwen35", .types = {DType::kF32}, .width = 32, .hidden = 20},
      {.architecture = "qwen35moe",
       .types = {DType::kF32},
       .width = 32,
       .hidden = 20,
       .has_head = true},
      {.architecture = "gemma3", .types = {DType::kF32}, .width = 32, .hidden = 20},
      {.architecture = "gemma4", .types = {DType::kF32}, .layers = 4, .width = 32, .hidden = 20},
      {.architecture = "gpt-oss", .types = {DType::kF32}, .width = 32, .hidden = 20},
  };
}

namespace {

class RandomWriter {
 public:
  RandomWriter(const RandomModelShape& shape, int seed) : shape_(shape), random_(seed) {}

  MemoryCheckpoint Write() && {
    model_.settings().Set("general.architecture", shape_.architecture);
    Set("block_count", shape_.layers);
    Set("context_length", shape_.context);
    Set("embedding_length", shape_.width);
    Set("feed_forward_length", shape_.hidden);
    Set("attention.head_count", shape_.heads);
    Set("attention.head_count_kv", shape_.kv_heads);
    Set("attention.key_length", shape_.head_dim);
    Set(Is("gpt2") ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon", 1e-5F);
    if (Is("gemma") || Is("gpt-oss")) {
      Set("attention.sliding_window", 40);
      Set("attention.sliding_window_pattern", 2);
    }
    Linear("token_embd", shape_.vocab_size, shape_.width);
    if (Is("gpt2")) Linear("position_embd", shape_.context, shape_.width);
    if (Is("gemma4")) WriteGemma4Settings();
    for (int layer = 0; layer < shape_.layers; ++layer)
      WriteBlock(fmt::format("blk.{}.", layer), layer);
    Norm("output_norm", shape_.width);
    Linear("output", shape_.vocab_size, shape_.width);
    if (shape_.has_head) WritePredictionHead();
    return std::move(model_);
  }

 private:
  static constexpr int kExperts = 4;
  static constexpr int kLayerInput = 8;

  bool Is(std::string_view family) const { return shape_.architecture.starts_with(family); }
  void Set(const char* key, const formats::MetadataValue& value) {
    model_.settings().Set(shape_.architecture + "." + key, value);
  }
  void Floats(const std::string& name, const std::vector<int64_t>& shape, float mean,
              float deviation = 0.1F) {
    const formats::TensorInfo tensor = {name, DType::kF32, shape};
    std::vector<float> values = check::Normal(random_, tensor.rows() * tensor.columns(), deviation);
    for (float& value : values) value += mean;
    model_.Put(tensor, values);
  }
  void Weights(const std::string& name, std::vector<int64_t> shape, bool bias) {
    const formats::TensorInfo tensor = {name + ".weight",
                                        shape_.types[matrices_++ % shape_.types.size()], shape};
    model_.Put(tensor, check::Normal(random_, tensor.rows() * tensor.columns(),
                                     1.5F / std::sqrt(static_cast<float>(tensor.columns()))));
    shape.pop_back();
    if (bias) Floats(name + ".bias", shape, 0);
  }
  void Linear(const std::string& name, int rows, int columns, bool bias = false) {
    Weights(name, {rows, columns}, bias);
  }
  void Norm(const std::string& name, int size, float mean = 1) {
    Floats(name + ".weight", {size}, mean);
    if (Is("gpt2")) Floats(name + ".bias", {size}, 0);
  }

  void WriteGemma4Settings() {
    Set("attention.key_length", 4 * shape_.head_dim);
    Set("attention.key_length_swa", shape_.head_dim);
    Set("attention.shared_kv_layers", std::max(0, shape_.layers - 2));
    Set("embedding_length_per_layer_input", kLayerInput);
    Set("final_logit_softcapping", 5.0F);
    Linear("per_layer_token_embd", shape_.vocab_size, shape_.layers * kLayerInput);
    Linear("per_layer_model_proj", shape_.layers * kLayerInput, shape_.width);
    Norm("per_layer_proj_norm", kLayerInput);
  }

  void WriteDeltaNet(const std::string& block) {
    Set("full_attention_interval", 2);
    Set("ssm.conv_kernel", 4);
    Set("ssm.state_size", 32);
    Set("ssm.group_count", 1);
    Set("ssm.time_step_rank", 2);
    Set("ssm.inner_size", 64);
    Linear(block + "attn_qkv", 128, shape_.width);
    Linear(block + "attn_gate", 64, shape_.width);
    Linear(block + "ssm_alpha", 2, shape_.width);
    Linear(block + "ssm_beta", 2, shape_.width);
    Linear(block + "ssm_out", shape_.width, 64);
    Floats(block + "ssm_conv1d.weight", {128, 4}, 0, 0.5F);
    Floats(block + "ssm_a", {2}, -0.02F, 0.003F);
    Floats(block + "ssm_dt.bias", {2}, 0);
    Norm(block + "ssm_norm", 32);
  }

  void WriteExperts(const std::string& block) {
    Set("expert_count", kExperts);
    Set("expert_used_count", 2);
    Set("expert_feed_forward_length", shape_.hidden);
    Linear(block + "ffn_gate_inp", kExperts, shape_.width, Is("gpt-oss"));
    Weights(block + "ffn_gate_exps", {kExperts, shape_.hidden, shape_.width}, Is("gpt-oss"));
    Weights(block + "ffn_up_exps", {kExperts, shape_.hidden, shape_.width}, Is("gpt-oss"));
    Weights(block + "ffn_down_exps", {kExperts, shape_.width, shape_.hidden}, Is("gpt-oss"));
    if (!Is("qwen35")) return;
    Set("expert_shared_feed_forward_length", shape_.hidden);
    Linear(block + "ffn_gate_inp_shexp", 1, shape_.width);
    Linear(block + "ffn_gate_shexp", shape_.hidden, shape_.width);
    Linear(block + "ffn_up_shexp", shape_.hidden, shape_.width);
    Linear(block + "ffn_down_shexp", shape_.width, shape_.hidden);
  }

  void WriteGemmaParts(const std::string& block) {
    Norm(block + "post_attention_norm", shape_.width);
    Norm(block + "post_ffw_norm", shape_.width);
    if (!Is("gemma4")) return;
    Linear(block + "inp_gate", kLayerInput, shape_.width);
    Linear(block + "proj", shape_.width, kLayerInput);
    Norm(block + "post_norm", shape_.width);
    Floats(block + "layer_output_scale.weight", {1}, 1);
  }

  void WritePredictionHead() {
    const std::string block = fmt::format("blk.{}.", shape_.layers);
    Set("block_count", shape_.layers + 1);
    Set("nextn_predict_layers", 1);
    WriteBlock(block, /*layer=*/1);
    Linear(block + "nextn.eh_proj", shape_.width, 2 * shape_.width);
    for (const char* name : {"enorm", "hnorm", "shared_head_norm"})
      Norm(block + "nextn." + name, shape_.width);
  }

  // The order of the draws is part of the recorded digests.
  void WriteBlock(const std::string& block, int layer) {
    const bool gpt2 = Is("gpt2");
    const bool has_experts = shape_.architecture.ends_with("moe") || Is("gpt-oss");
    const bool recurrent = Is("qwen35") && layer % 2 == 0;
    const int head_dim = shape_.head_dim * (Is("gemma4") && layer % 2 == 1 ? 4 : 1);
    const int query = shape_.heads * head_dim;
    const int kv = shape_.kv_heads * head_dim;
    Norm(block + "attn_norm", shape_.width);
    Norm(block + (Is("qwen35") || Is("gpt-oss") ? "post_attention_norm" : "ffn_norm"),
         shape_.width);
    if (gpt2) {
      Linear(block + "attn_qkv", query + 2 * kv, shape_.width, true);
    } else if (recurrent) {
      WriteDeltaNet(block);
    } else {
      Linear(block + "attn_q", Is("qwen35") ? 2 * query : query, shape_.width, Is("qwen2"));
      Linear(block + "attn_k", kv, shape_.width, Is("qwen2"));
      Linear(block + "attn_v", kv, shape_.width, Is("qwen2"));
    }
    if (!gpt2 && !has_experts) Linear(block + "ffn_gate", shape_.hidden, shape_.width);
    if ((Is("qwen3") || Is("gemma")) && !recurrent) {
      Norm(block + "attn_q_norm", head_dim);
      Norm(block + "attn_k_norm", head_dim, Is("gemma4") ? 0.1F : 1);
    }
    if (!recurrent) Linear(block + "attn_output", shape_.width, query, gpt2);
    if (Is("gpt-oss")) Floats(block + "attn_sinks.weight", {shape_.heads}, 2, 2);
    if (Is("gemma")) WriteGemmaParts(block);
    if (has_experts) return WriteExperts(block);
    Linear(block + "ffn_up", shape_.hidden, shape_.width, gpt2);
    Linear(block + "ffn_down", shape_.width, shape_.hidden, gpt2);
  }

  const RandomModelShape& shape_;
  check::Random random_;
  MemoryCheckpoint model_;
  size_t matrices_ = 0;
};

}  // namespace

MemoryCheckpoint RandomModel(const RandomModelShape& shape, int seed) {
  return RandomWriter(shape, seed).Write();
}

}  // namespace ropewalk
