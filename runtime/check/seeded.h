// Random data that is the same with any compiler and standard library.
#pragma once

#include <cstddef>
#include <random>
#include <span>
#include <vector>

#include "kernels/quant/dtype.h"

namespace ropewalk {

using Random = std::mt19937;

// Bell-shaped, within three deviations.
std::vector<float> Normal(Random& random, size_t count, float deviation = 1);
// Both ends are included.
int Between(Random& random, int least, int most);

// Activations that int8 blocks of 32 hold exactly, so that only float rounding is left.
std::vector<float> ExactActivations(Random& random, int count);

// Rows of `width` values at Rows::Stride. The padding is NaN, which no result may depend on.
std::vector<float> PadRows(std::span<const float> values, int width);

// As a GGUF file stores them. Quantized blocks are random bytes with sane scales, so every code and
// extreme turns up.
std::vector<std::byte> RandomWeights(Random& random, DType type, int rows, int columns);
// Makes the scales of quantized blocks small and finite.
void TameScales(Random& random, DType type, std::span<std::byte> blocks);

}  // namespace ropewalk
