#include "tests/support/random_model.h"

#include <algorithm>
#include <cmath>

#include "runtime/formats/codec.h"
#include "tests/support/device_rows.h"

namespace ropewalk {

void MemoryCheckpoint::Put(const TensorInfo& tensor, std::span<const float> values) {
  std::vector<std::byte> bytes(tensor.bytes());
  EncodeValues(tensor.type, values, bytes.data());
  Erase(tensor.name);
  tensors_.push_back(tensor);
  bytes_[tensor.name] = bytes;
}

void MemoryCheckpoint::Erase(const std::string& name) {
  std::erase_if(tensors_, [&](const TensorInfo& tensor) { return tensor.name == name; });
}

std::vector<float> MemoryCheckpoint::Values(const std::string& name) const {
  const TensorInfo& tensor = *Find(name);
  std::vector<float> values(tensor.rows() * tensor.columns());
  DecodeValues(tensor.type, bytes_.at(name).data(), values);
  return values;
}

Status MemoryCheckpoint::ReadRows(const TensorInfo& tensor, int64_t first_row,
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
  };
}

MemoryCheckpoint RandomModel(const RandomModelShape& shape, int seed) {
  MemoryCheckpoint model;
  Random random(seed);
  const bool gpt2 = shape.architecture == "gpt2";
  const auto set = [&](const char* key, const MetadataValue& value) {
    model.settings().Set(shape.architecture + "." + key, value);
  };
  model.settings().Set("general.architecture", shape.architecture);
  set("block_count", shape.layers);
  set("context_length", shape.context);
  set("embedding_length", shape.width);
  set("feed_forward_length", shape.hidden);
  set("attention.head_count", shape.heads);
  set("attention.head_count_kv", shape.kv_heads);
  set("attention.key_length", shape.head_dim);
  set(gpt2 ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon", 1e-5F);

  size_t matrices = 0;
  const auto vector = [&](const std::string& name, int size, float mean) {
    std::vector<float> values = Normal(random, size, 0.1F);
    for (float& value : values) value += mean;
    model.Put({name, DType::kF32, {size}}, values);
  };
  const auto linear = [&](const std::string& name, int rows, int columns, bool bias = false) {
    model.Put({name + ".weight", shape.types[matrices++ % shape.types.size()], {rows, columns}},
              Normal(random, rows * columns, 1.5F / std::sqrt(static_cast<float>(columns))));
    if (bias) vector(name + ".bias", rows, 0);
  };
  const auto norm = [&](const std::string& name, int size) {
    vector(name + ".weight", size, 1);
    if (gpt2) vector(name + ".bias", size, 0);
  };

  const int query = shape.heads * shape.head_dim;
  const int kv = shape.kv_heads * shape.head_dim;
  linear("token_embd", shape.vocab_size, shape.width);
  if (gpt2) linear("position_embd", shape.context, shape.width);
  for (int layer = 0; layer < shape.layers; ++layer) {
    const std::string block = fmt::format("blk.{}.", layer);
    norm(block + "attn_norm", shape.width);
    norm(block + "ffn_norm", shape.width);
    if (gpt2) {
      linear(block + "attn_qkv", query + 2 * kv, shape.width, true);
    } else {
      const bool bias = shape.architecture == "qwen2";
      linear(block + "attn_q", query, shape.width, bias);
      linear(block + "attn_k", kv, shape.width, bias);
      linear(block + "attn_v", kv, shape.width, bias);
      linear(block + "ffn_gate", shape.hidden, shape.width);
    }
    if (shape.architecture == "qwen3") {
      norm(block + "attn_q_norm", shape.head_dim);
      norm(block + "attn_k_norm", shape.head_dim);
    }
    linear(block + "attn_output", shape.width, query, gpt2);
    linear(block + "ffn_up", shape.hidden, shape.width, gpt2);
    linear(block + "ffn_down", shape.width, shape.hidden, gpt2);
  }
  norm("output_norm", shape.width);
  linear("output", shape.vocab_size, shape.width);
  return model;
}

}  // namespace ropewalk
