// Plain double-precision versions of the kernels, written from their definitions.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ropewalk::naive {

using Vector = std::vector<double>;

// weights: [rows][x.size()]
Vector MatVec(std::span<const float> weights, std::span<const float> x);
Vector Normalize(std::span<const float> x, bool centered, double epsilon);
double Silu(double x);
double Gelu(double x);
// Rotates the first 2 * angles.size() values of a head.
Vector Rotate(std::span<const float> head, const Vector& angles, bool neighbours);
Vector LogSoftmax(const Vector& scores);
Vector Attend(const Vector& query, std::span<const Vector> keys, std::span<const Vector> values);

// The share that each token keeps after temperature, top-k, top-p and min-p, by sorting.
Vector Distribution(std::span<const float> logits, double temperature, int top_k, double top_p,
                    double min_p);

}  // namespace ropewalk::naive
