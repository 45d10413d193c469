// What the translations of config.json share. Their defaults are those of transformers.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/formats/hf_architectures.h"
#include "runtime/formats/hf_config.h"

namespace ropewalk {

// Sizes that are multiplied together are at most this.
inline constexpr uint32_t kMaxHfSize = 1 << 20;

struct HfSizes {
  uint32_t context = 0;
  uint32_t heads = 0;      // as a default, 0 means that there is none
  uint32_t kv_heads = 0;   // as a default, 0 means one for each head
  uint32_t head_size = 0;  // as a default, 0 means the width over the heads
  float epsilon = 1e-6F;
  uint32_t layers = 0;
  uint32_t width = 0;
};

struct HfBuilder {
  void Set(std::string_view key, MetadataValue value) { model.Set(key, std::move(value)); }
  // Reads and sets what every decoder has.
  HfSizes SetSizes(const HfSizes& defaults);
  // For each layer, whether layer_types has `type` and not full_attention. With no such list, all
  // but the last of each `period` have it.
  std::vector<bool> LayersOfType(std::string_view type, uint32_t layers, uint32_t period) const;

  // Adds a module's weight, and its bias if it has one. The names lack those suffixes.
  void Add(const HfTensor& module, bool bias);
  // The same, within `layer`.
  void AddToLayer(std::string_view from, std::string_view to, bool bias = false,
                  int64_t rotary_heads = 0);
  // One tensor of `layer`, by its whole names.
  void Map(std::string_view from, std::string_view to, std::optional<Rearrangement> form = {});
  // A norm whose stored weights are one less than those it applies.
  void AddShiftedNorm(std::string_view from, std::string_view to, int64_t size);
  // The same, by whole names.
  void MapShiftedNorm(const std::string& from, const std::string& to, int64_t size);
  void AddMlp(const std::string& from, const std::string& suffix = "");
  // Their matrices, which are stored for each expert, or for all with the gate above the up.
  void AddExperts(const std::string& from, int64_t count, int64_t width, int64_t hidden);
  std::string StoredName(std::string_view within_layer) const;

  const HfConfig& config;
  bool has_prediction_head = false;
  HfModel model;
  uint32_t layer = 0;
  std::string stored_layer;  // unless empty, in place of "layers.N"
};

void TranslateGemma3(HfBuilder& out);
void TranslateGemma4(HfBuilder& out);
void TranslateGemma4Unified(HfBuilder& out);
void TranslateGptOss(HfBuilder& out);
void TranslateQwen35(HfBuilder& out);

}  // namespace ropewalk
