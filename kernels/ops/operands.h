// What a backend's ops work on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <variant>

#include "kernels/numeric/math.h"
#include "kernels/quant/dtype.h"

namespace ropewalk::inline ops {

// Device memory, freed with its last copy.
using Buffer = std::shared_ptr<std::byte>;

// Floats in device memory. Each row is followed by padding, which ops may read and overwrite.
struct Rows {
  float* data = nullptr;
  int count = 0;
  int width = 0;

  static constexpr int64_t Stride(int width) { return RoundUp(width, 32); }
  constexpr float* operator[](int row) const { return data + row * Stride(width); }
  Rows Slice(int first, int rows) const { return {(*this)[first], rows, width}; }
  bool operator==(const Rows&) const = default;
};

// A weight matrix in the backend's own packed form. y = x * transpose(matrix).
struct Matrix {
  DType type = DType::kF32;
  int rows = 0;
  int columns = 0;
  Buffer packed;
  // Whether 16-bit floats are held as wide codes, with a scale for each chunk of a row.
  bool rounded = false;
};

// The forms besides floats in which some matrices take their input.
struct InputForms {
  bool blocks = false;
  bool rounded = false;

  InputForms& Add(const Matrix& matrix) {
    blocks |= IsQuantized(matrix.type);
    rounded |= matrix.rounded;
    return *this;
  }
  constexpr bool any() const { return blocks || rounded; }
  bool operator==(const InputForms&) const = default;
};

// An F32 cache asks for the reference path, which rounds no float weight.
constexpr bool RoundsHalves(DType kv_type) { return kv_type != DType::kF32; }

// kGelu is GPT-2's approximation by tanh, and kGeluErf is BERT's exact form.
enum class Epilogue { kStore, kAdd, kGelu, kGeluErf };

// kClamped is gpt-oss's: (up + 1) * gate * sigmoid(slope * gate), within limits.
enum class Gating : uint8_t { kSilu, kGelu, kClamped };

// What becomes of each value x, given the value y of another row.
struct Pointwise {
  enum Op {
    kScale,      // x * constant
    kSoftCap,    // constant * tanh(x / constant)
    kAddScaled,  // x + y * constant
    kMultiply,
    kTimesSigmoid,  // x * sigmoid(y)
  };
  Op op = kScale;
  float constant = 1;
  int first_column = 0;  // of y
  bool operator==(const Pointwise&) const = default;
};

struct Projection {
  const Matrix* weight = nullptr;
  const float* bias = nullptr;  // optional; padded like a row
  Rows out;
  Epilogue epilogue = Epilogue::kStore;
};

struct Norm {
  // Each run of `size` values in a row is normalized by itself.
  int size = 0;
  const float* weight = nullptr;
  const float* bias = nullptr;  // optional
  float epsilon = 0;
  bool centered = false;  // LayerNorm subtracts the mean; RmsNorm does not
  bool operator==(const Norm&) const = default;
};

struct NormOp {
  Rows x, out;
  Norm norm;
  bool operator==(const NormOp&) const = default;
};

struct PointwiseOp {
  Rows x, y;
  Pointwise change;
  bool operator==(const PointwiseOp&) const = default;
};

// The ops that work on each row of their `x` alone, and need no step and no scratch. A backend has
// one function for each.
using RowOp = std::variant<NormOp, PointwiseOp>;

enum class RopePairing { kNeighbours, kHalves };

struct Rope {
  RopePairing pairing = RopePairing::kNeighbours;
  // One row for each token, from RopeAngles. With a width of 0 nothing is rotated.
  Rows angles;
  // Only for a step with a shifted run: each token's angles at its position less the dropped
  // tokens, and where its query goes when rotated by those.
  Rows kept_angles;
  Rows kept_q;
  bool operator==(const Rope&) const = default;
};

}  // namespace ropewalk::inline ops
