// The GGUF keys that say how a model makes embeddings and scores. Each follows the architecture's
// name and a dot. Those with "ropewalk" are ours.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace ropewalk::formats {

inline constexpr std::string_view kPoolingKey = "pooling_type";
enum GgufPooling : uint32_t {
  kGgufPoolMean = 1,
  kGgufPoolFirst = 2,
  kGgufPoolLast = 3,
  kGgufPoolRank = 4,
};

// GGUF's pooling types lack the maximum.
inline constexpr std::string_view kMaxPoolingKey = "ropewalk.max_pooling";
inline constexpr std::string_view kNormalizeKey = "ropewalk.normalize";
inline constexpr std::string_view kSigmoidKey = "ropewalk.sigmoid";
// The longest input that the model's makers allow, if it is less than the positions.
inline constexpr std::string_view kMaxInputKey = "ropewalk.max_input_length";
// How many of a vector's first values are kept.
inline constexpr std::string_view kDimensionsKey = "ropewalk.dimensions";
// What texts start with. The first is for a text that starts with none of them.
inline constexpr std::string_view kPromptsKey = "ropewalk.prompts";
// A decoder that was saved without its output matrix. In GGUF alone, that would mean a tied one.
inline constexpr std::string_view kHeadlessKey = "ropewalk.headless";
// Why a model that can generate cannot make the embeddings that its files describe.
inline constexpr std::string_view kNoEmbeddingsKey = "ropewalk.no_embeddings";

// The linear layers that follow the pooling. llama.cpp counts them from 2.
inline constexpr std::string_view kDensePrefix = "dense_";
inline constexpr int kMaxDenseLayers = 8;
inline std::string DenseName(int index) { return fmt::format("{}{}", kDensePrefix, index + 2); }
inline std::string DenseTanhKey(int index) {
  return fmt::format("ropewalk.{}.tanh", DenseName(index));
}

}  // namespace ropewalk::formats
