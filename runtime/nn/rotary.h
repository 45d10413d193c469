// A model's rotary embedding, on its device.
#pragma once

#include <string>

#include "runtime/nn/pass.h"
#include "runtime/nn/weight_store.h"

namespace ropewalk::nn {

// kDivisors takes a divisor for each frequency from a tensor, as files do for Llama 3 and LongRoPE.
enum class RopeScaling { kNone, kLinear, kYarn, kLlama3, kDivisors };

inline constexpr char kLlama3Divisors[] = "rope_freqs.weight";
inline constexpr char kLongDivisors[] = "rope_factors_long.weight";
inline constexpr char kShortDivisors[] = "rope_factors_short.weight";

struct RopeConfig {
  int dim = 0;      // 0: the model has no RoPE
  double base = 0;  // with NTK scaling applied
  RopePairing pairing = RopePairing::kHalves;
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
};

// Where attention finds its angles. The default rotates nothing.
struct Rotation {
  RopePairing pairing = RopePairing::kHalves;
  Scratch own;
  Scratch kept;  // for the kept span of shifted runs, in a step that has any; see Rope
};

class Rotary {
 public:
  Rotary(const RopeConfig& config, const WeightScope& root);

  // Computes the step's angles, for all the layers that have rotation().
  void Prepare(const Pass& pass) const;
  const Rotation& rotation() const { return rotation_; }

 private:
  Buffer frequencies_;
  float magnitude_;
  Rotation rotation_;
};

}  // namespace ropewalk::nn
