#include "runtime/nn/rotary.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/numeric/math.h"

namespace ropewalk::nn {
namespace {

// How far pair `i` is along YaRN's ramp, from 0 (kept as it is) to 1 (slowed by the whole factor).
double YarnRamp(const RopeConfig& rope, int i) {
  const auto pair_that_turns = [&](double turns) {
    return rope.dim * PortableLog(rope.original_context / (turns * kTwoPi)) /
           (2 * PortableLog(rope.base));
  };
  double low = pair_that_turns(rope.fast_turns);
  double high = pair_that_turns(rope.slow_turns);
  low = std::max(rope.truncate ? std::floor(low) : low, 0.0);
  high = std::min(rope.truncate ? std::ceil(high) : high, rope.dim - 1.0);
  return std::clamp((i - low) / (high == low ? 0.001 : high - low), 0.0, 1.0);
}

// The same for Llama 3, whose ramp runs from 4 turns in the original context down to 1.
double Llama3Ramp(const RopeConfig& rope, double turns) {
  return std::clamp((4 - turns * rope.original_context) / 3, 0.0, 1.0);
}

// `turns` is pair i's plain frequency, in turns for each position.
double Scaled(const RopeConfig& rope, int i, double turns) {
  const double slowed = rope.scaling == RopeScaling::kLinear   ? 1
                        : rope.scaling == RopeScaling::kYarn   ? YarnRamp(rope, i)
                        : rope.scaling == RopeScaling::kLlama3 ? Llama3Ramp(rope, turns)
                                                               : 0;
  return turns * (1 - slowed + slowed / rope.factor);
}

std::vector<uint64_t> Frequencies(const RopeConfig& rope, WeightStore& store) {
  const int pairs = rope.dim / 2;
  std::vector<float> divisors(pairs, 1);
  if (!rope.divisors.empty()) divisors = store.ReadValues(rope.divisors, {pairs});
  for (const char* name : {kLlama3Divisors, kLongDivisors, kShortDivisors}) store.Skip(name);
  std::vector<uint64_t> frequencies;
  for (int i = 0; i < std::ssize(divisors); ++i) {
    const double plain = PortableExp(-PortableLog(rope.base) * i / pairs) / kTwoPi;
    const double turns = Scaled(rope, i, plain) / divisors[i];
    if (!(turns >= 0 && turns < 1)) {
      store.Fail(InvalidArgument("{}: {} is not a usable divisor", rope.divisors, divisors[i]));
      return {};
    }
    frequencies.push_back(static_cast<uint64_t>(turns * 0x1p64));
  }
  return frequencies;
}

}  // namespace

Rotary::Rotary(const RopeConfig& config, const WeightScope& root) : magnitude_(config.magnitude) {
  const std::vector<uint64_t> frequencies = Frequencies(config, root.store());
  frequencies_ = root.store().Upload(std::as_bytes(std::span(frequencies)));
  const auto [own, kept] = root.needs().AddScratch(Lifetime::kPass, config.dim, config.dim);
  rotation_ = {config.pairing, own, kept};
}

void Rotary::Prepare(const Pass& pass) const {
  const auto* frequencies = reinterpret_cast<const uint64_t*>(frequencies_.get());
  pass.backend.RopeAngles(pass.step.positions, frequencies, pass[rotation_.own], magnitude_);
  if (std::ranges::none_of(pass.step.sequences, &StepSequence::dropped)) return;
  pass.backend.RopeAngles(pass.workspace.KeptPositions(pass.step), frequencies,
                          pass[rotation_.kept], magnitude_);
}

}  // namespace ropewalk::nn
