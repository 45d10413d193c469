// A model's rotary embedding and its scaling, from its metadata and from flags.
#pragma once

#include <string>

#include "base/status.h"
#include "runtime/formats/checkpoint.h"
#include "runtime/models/rope_overrides.h"

namespace ropewalk {

class ModelSettings;

// kDivisors takes a divisor for each frequency from a tensor, as files do for Llama 3 and LongRoPE.
enum class RopeScaling { kNone, kLinear, kYarn, kLlama3, kDivisors };

inline constexpr char kLlama3Divisors[] = "rope_freqs.weight";
inline constexpr char kLongDivisors[] = "rope_factors_long.weight";
inline constexpr char kShortDivisors[] = "rope_factors_short.weight";

struct RopeConfig {
  int dim = 0;      // 0: the model has no RoPE
  double base = 0;  // with NTK scaling applied
  RopeScaling scaling = RopeScaling::kNone;
  std::string divisors;  // the tensor's name
  double factor = 1;
  int original_context = 0;
  int context = 0;
  // YaRN keeps a frequency that turns this often in the original context, and slows by the whole
  // factor one that turns that seldom.
  double fast_turns = 32;
  double slow_turns = 1;
  bool truncate = true;  // whether its ramp starts and ends on whole frequencies
  float magnitude = 1;   // of both the rotated query and the rotated key

  // Empty if there is none.
  std::string DescribeScaling() const;
};

StatusOr<RopeConfig> ReadRopeConfig(const Checkpoint& checkpoint, const ModelSettings& settings,
                                    int head_dim, int trained_context,
                                    const RopeOverrides& overrides, int max_context);

}  // namespace ropewalk
