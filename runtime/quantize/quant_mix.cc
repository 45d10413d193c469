#include "runtime/quantize/quantize.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <string>
#include <string_view>

#include "kernels/quant/codec.h"
#include "runtime/formats/embedding_keys.h"

namespace ropewalk::quantize {
namespace {

// With tied embeddings, that is the token embedding.
std::string_view OutputMatrixName(const formats::Checkpoint& model) {
  return model.Find("output.weight") != nullptr ? "output.weight" : "token_embd.weight";
}

struct ModelTraits {
  int64_t layers = 0;
  std::string_view output;
  bool is_70b = false;
};

// -1 for a tensor outside the layers.
int LayerOf(std::string_view name) {
  constexpr std::string_view kPrefix = "blk.";
  int layer = -1;
  if (name.starts_with(kPrefix)) {
    std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), layer);
  }
  return layer;
}

ModelTraits TraitsOf(const formats::Checkpoint& source) {
  ModelTraits model;
  for (const formats::TensorInfo& tensor : source.tensors()) {
    model.layers = std::max(model.layers, int64_t{LayerOf(tensor.name)} + 1);
  }
  model.output = OutputMatrixName(source);
  // Eighty layers with grouped heads.
  const formats::TensorInfo* queries = source.Find("blk.0.attn_q.weight");
  const formats::TensorInfo* keys = source.Find("blk.0.attn_k.weight");
  model.is_70b =
      model.layers == 80 && queries != nullptr && keys != nullptr && keys->rows() < queries->rows();
  return model;
}

bool IsConvertible(const formats::TensorInfo& tensor) {
  const std::string& name = tensor.name;
  return tensor.rows() > 1 && name.ends_with("weight") && !name.ends_with("_norm.weight") &&
         !name.ends_with("ffn_gate_inp.weight") && !name.ends_with("ssm_conv1d.weight") &&
         !name.starts_with(formats::kDensePrefix) && name != "position_embd.weight" &&
         name != "token_types.weight";
}

// The first and last eighths of the layers, and every third one between.
bool IsSensitiveLayer(int64_t layer, int64_t layers) {
  return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

DType Preferred(const formats::TensorInfo& tensor, DType base, const ModelTraits& model) {
  const std::string& name = tensor.name;
  if (!IsQuantized(base) || base == DType::kQ8_0) return base;
  if (name == model.output) return DType::kQ6_K;
  if (base != DType::kQ4_K && base != DType::kQ5_K) return base;

  const bool makes_values = name.ends_with("attn_v.weight") || name.ends_with("attn_qkv.weight");
  if ((makes_values || name.find("ffn_down") != std::string::npos) &&
      IsSensitiveLayer(LayerOf(name), model.layers)) {
    return DType::kQ6_K;
  }
  return makes_values && model.is_70b ? DType::kQ5_K : base;
}

// A row that does not fill the type's blocks takes a type with smaller blocks and no fewer bits.
DType Fitting(DType type, int64_t columns) {
  if (columns % Info(type).block_size == 0) return type;
  if (columns % 32 != 0) return DType::kF16;
  if (type == DType::kQ4_K) return DType::kQ5_0;
  return type == DType::kQ5_K ? DType::kQ5_1 : DType::kQ8_0;
}

}  // namespace

std::vector<formats::TensorInfo> ChooseTypes(const formats::Checkpoint& source, DType base) {
  const ModelTraits model = TraitsOf(source);
  std::vector<formats::TensorInfo> tensors(source.tensors().begin(), source.tensors().end());
  for (formats::TensorInfo& tensor : tensors) {
    if (!IsConvertible(tensor)) continue;
    tensor.type = Fitting(Preferred(tensor, base, model), tensor.columns());
  }
  return tensors;
}

// A column's input is about as large as the last norm's gain for it, and in GPT-2 a few gains are
// ten times the rest. That is only half believed, since a small gain often tames a huge channel.
StatusOr<std::vector<float>> ColumnImportance(const formats::Checkpoint& model,
                                              const formats::TensorInfo& matrix) {
  const formats::TensorInfo* norm = model.Find("output_norm.weight");
  if (matrix.name != OutputMatrixName(model) || norm == nullptr ||
      norm->shape != std::vector{matrix.columns()})
    return std::vector<float>();
  std::vector<std::byte> bytes(norm->bytes());
  RW_RETURN_IF_ERROR(model.ReadRows(*norm, 0, bytes));
  std::vector<float> gains(matrix.columns());
  DecodeValues(norm->type, bytes.data(), gains);
  for (float& gain : gains) gain *= gain;
  const double mean = std::accumulate(gains.begin(), gains.end(), 0.0) / std::ssize(gains);
  if (!std::isnormal(mean)) return std::vector<float>();
  for (float& gain : gains) gain = static_cast<float>(1 + gain / mean);
  return gains;
}

}  // namespace ropewalk::quantize
