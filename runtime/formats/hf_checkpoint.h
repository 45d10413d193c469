// A Hugging Face folder, renamed and reordered to read like a GGUF file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"
#include "runtime/formats/checkpoint.h"
#include "runtime/formats/hf_rearranged.h"

namespace ropewalk::formats {

inline constexpr std::string_view kHfConfigFile = "config.json";
inline constexpr std::string_view kAdapterConfigFile = "adapter_config.json";

struct HfTensor {
  std::string stored_name;  // without HfModel::prefix
  std::string gguf_name;
  bool transposed = false;
  // If not 0, the tensor has this many rotary heads. Each holds its first halves and then its
  // second halves, where GGUF has the two halves of a pair side by side.
  int64_t rotary_heads = 0;
  bool as_floats = false;
  std::optional<Rearrangement> form;  // in place of those three
};

// A vector that GGUF stores as a tensor, and a folder in its config.json.
struct ComputedTensor {
  std::string gguf_name;
  std::vector<float> values;
};

// A config.json in GGUF's keys, with the list of tensors that it calls for.
struct HfModel {
  std::string Key(std::string_view name) const { return fmt::format("{}.{}", architecture, name); }
  void Set(std::string_view name, MetadataValue value) {
    metadata.Set(Key(name), std::move(value));
  }

  std::string_view architecture;
  Metadata metadata;
  std::string_view prefix;  // stored names may or may not start with it
  // The token embedding first, and without the output matrix. Of neighbours with one GGUF name,
  // the first that is stored counts.
  std::vector<HfTensor> tensors;
  int64_t head_size = 0;
  bool may_tie = false;  // the token embedding may serve as the output matrix
  std::vector<ComputedTensor> computed;
  std::vector<std::string> unused;  // names that start so, after any prefix, may be left over
  // Subfolders with weights of their own, whose stored names start with the subfolder and a slash.
  std::vector<std::string> module_weights;
  bool is_bare = false;         // its class has no head, so it is for embeddings
  bool may_lowercase = false;   // its tokenizer does so if the folder says
  std::string prediction_head;  // a tensor that is stored only if such a head is
};

using HfModelReader = StatusOr<HfModel> (*)(const std::filesystem::path& folder,
                                            bool has_prediction_head);

StatusOr<std::unique_ptr<Checkpoint>> OpenHfFolder(const std::filesystem::path& folder,
                                                   HfModelReader read);

}  // namespace ropewalk::formats
