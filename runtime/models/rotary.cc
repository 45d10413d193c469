#include "runtime/models/rotary.h"

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/math.h"

namespace ropewalk {

Buffer LoadRopeFrequencies(const ModelConfig& config, WeightStore& store) {
  constexpr char kDivisors[] = "rope_freqs.weight";
  const int pairs = config.rotary_dim / 2;
  std::vector<float> divisors(pairs, 1);
  if (store.Has(kDivisors)) divisors = store.ReadVector(kDivisors, pairs);

  std::vector<uint64_t> frequencies;
  for (int i = 0; i < std::ssize(divisors); ++i) {
    const double turns =
        PortableExp(-PortableLog(config.rope_base) * i / pairs) / kTwoPi / divisors[i];
    if (!(turns >= 0 && turns < 1)) {
      store.Fail(InvalidArgument("{}: {} is not a usable divisor", kDivisors, divisors[i]));
      return {};
    }
    frequencies.push_back(static_cast<uint64_t>(turns * 0x1p64));
  }
  return store.Upload(std::as_bytes(std::span(frequencies)));
}

}  // namespace ropewalk
