// Moves seeded data to and from a backend.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/backend.h"
#include "runtime/check/rig.h"

namespace ropewalk {

// Tells apart what == does not: the two zeros, and NaNs.
std::vector<uint32_t> Bits(std::span<const float> values);

// Owns rows on a device. Their padding starts as NaN, which no result may depend on.
class DeviceRows {
 public:
  DeviceRows(kernels::Backend& backend, std::span<const float> values, int width);
  DeviceRows(kernels::Backend& backend, int count, int width);

  const Rows& operator*() const { return rows_; }
  const Rows* operator->() const { return &rows_; }
  // Without the padding.
  std::vector<float> Read() const;

 private:
  kernels::Backend* backend_;
  Buffer memory_;
  Rows rows_;
};

// Activations that int8 blocks of 32 hold exactly, so that only float rounding is left.
std::vector<float> ExactActivations(check::Random& random, int count);

// Weights in a stored type, with the floats that a backend takes them for.
struct StoredMatrix {
  StoredMatrix(check::Random& random, check::WeightKind kind, int rows, int columns);
  StoredMatrix(check::Random& random, DType type, int rows, int columns)
      : StoredMatrix(random, check::WeightKind{type}, rows, columns) {}
  Matrix LoadOn(kernels::Backend& backend) const;

  DType type;
  bool rounded;
  int rows;
  int columns;
  std::vector<std::byte> bytes;
  std::vector<float> values;
};

}  // namespace ropewalk
