// What the translations of config.json share. Their defaults are those of transformers.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/formats/hf_checkpoint.h"
#include "runtime/formats/hf_config.h"

namespace ropewalk::models {

inline constexpr uint32_t kMaxHfLayers = 4096;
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

struct RopeDefaults {
  float base = 10000;
  float share = 0;  // of a head that is rotated; 0 for an architecture that must rotate it all
  bool has_sections = false;
};

struct HfBuilder {
  void Set(std::string_view key, formats::MetadataValue value) { model.Set(key, std::move(value)); }
  // Comes first in a decoder's translation. `quant_method` is one that the family can read.
  void BeginDecoder(std::optional<uint32_t> default_vocab_size = {},
                    const char* quant_method = nullptr);
  // Reads and sets what most decoders have.
  HfSizes SetSizes(const HfSizes& defaults);
  // For each layer, whether layer_types has `type` and not full_attention. With no such list, all
  // but the last of each `period` have it.
  std::vector<bool> LayersOfType(std::string_view type, uint32_t layers, uint32_t period) const;

  // Adds a module's weight, and its bias if it has one. The names lack those suffixes.
  void Add(const formats::HfTensor& module, bool bias);
  // A small table, which GGUF holds as floats.
  void AddTable(const std::string& from, const std::string& to) {
    Add({.stored_name = from, .gguf_name = to, .as_floats = true}, false);
  }
  // A module within `layer`.
  void AddToLayer(std::string_view from, std::string_view to, bool bias = false,
                  int64_t rotary_heads = 0);
  // One tensor of `layer`, by its whole names.
  void Map(std::string_view from, std::string_view to,
           std::optional<formats::Rearrangement> form = {});
  // A norm whose stored weights are one less than those it applies.
  void AddShiftedNorm(std::string_view from, std::string_view to, int64_t size);
  // The same, by whole names.
  void MapShiftedNorm(const std::string& from, const std::string& to, int64_t size);
  // q_proj, k_proj and v_proj. With `paired`, their rows are reordered for
  // RopePairing::kNeighbours.
  void AddQkv(bool bias, const HfSizes* paired = nullptr);
  void AddMlp(const std::string& from, const std::string& suffix = "");
  // Their matrices, which are stored for each expert, or for all with the gate above the up.
  void AddExperts(const std::string& from, int64_t count, int64_t width, int64_t hidden);
  std::string StoredName(std::string_view within_layer) const;

  formats::HfConfig whole;
  formats::HfConfig config;  // of the text model
  bool has_prediction_head = false;
  formats::HfModel model;
  uint32_t layer = 0;
  std::string stored_layer;  // unless empty, in place of "layers.N"
};

// rope_scaling, or else rope_parameters.
formats::HfConfig RopeSection(const formats::HfConfig& config);

void TranslateRope(HfBuilder& out, const formats::HfConfig& rope, const HfSizes& sizes,
                   const RopeDefaults& defaults = {});

// What sentence-transformers' files and generation_config.json say.
Status ReadDecoderFolder(const std::filesystem::path& folder, formats::HfModel& model);

}  // namespace ropewalk::models
