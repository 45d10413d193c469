// The GGUF keys that say how an encoder is used. Those with "ropewalk" are ours.
#pragma once

#include <cstdint>
#include <string_view>

namespace ropewalk {

inline constexpr std::string_view kEncoderArchitecture = "bert";

inline constexpr std::string_view kPoolingKey = "bert.pooling_type";
enum GgufPooling : uint32_t {
  kGgufPoolMean = 1,
  kGgufPoolFirst = 2,
  kGgufPoolLast = 3,
  kGgufPoolRank = 4,
};

// GGUF's pooling types lack the maximum.
inline constexpr std::string_view kMaxPoolingKey = "bert.ropewalk.max_pooling";
inline constexpr std::string_view kNormalizeKey = "bert.ropewalk.normalize";
inline constexpr std::string_view kSigmoidKey = "bert.ropewalk.sigmoid";
// The longest input that the model's makers allow, if it is less than the positions.
inline constexpr std::string_view kMaxInputKey = "bert.ropewalk.max_input_length";

}  // namespace ropewalk
