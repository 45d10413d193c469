// The small kernels of products, linear algebra, transforms and the model ops.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "kernels/numeric/math.h"
#include "kernels/ops/tensor/routines.h"

namespace ropewalk::tensor::inline portable {

RW_HOST_DEVICE inline int64_t WrapTo48Bits(int64_t value) {
  return static_cast<int64_t>(static_cast<uint64_t>(value) << 16) >> 16;
}

// An item is a sum, which is wrapped in place.
struct WrapSums {
  int64_t* sums;

  RW_HOST_DEVICE void operator()(int64_t begin, int64_t end) const {
    for (int64_t i = begin; i < end; ++i) sums[i] = WrapTo48Bits(sums[i]);
  }
};

// TOSA's RESCALE. An item is a value.
struct Rescale {
  const void* from;  // s32, or with `wide` int48 held in s64
  void* to;
  // A multiplier and a shift for each channel. With one channel they are the two fields below.
  const int32_t* per_channel;
  int64_t channels;
  int32_t multiplier, shift;
  int32_t input_zero_point, output_zero_point;
  int32_t lowest, highest;
  int32_t result_bytes;
  bool wide, double_rounding;

  RW_HOST_DEVICE int32_t Scaled(int64_t value, int32_t factor, int32_t places) const {
    int64_t round = int64_t{1} << (places - 1);
    if (double_rounding && places > 31) round += value >= 0 ? 1 << 30 : -(1 << 30);
    // Below 2^62 + 2^61 + 2^30 in magnitude, so nothing overflows.
    const int64_t result = ((value * factor + round) >> places) + output_zero_point;
    return static_cast<int32_t>(result < lowest ? lowest : result > highest ? highest : result);
  }

  template <typename Result>
  RW_HOST_DEVICE void Store(int64_t begin, int64_t end) const {
    int64_t channel = per_channel != nullptr ? begin % channels : 0;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t value = wide ? WrapTo48Bits(static_cast<const int64_t*>(from)[i])
                                 : int64_t{static_cast<const int32_t*>(from)[i]} - input_zero_point;
      static_cast<Result*>(to)[i] =
          static_cast<Result>(per_channel != nullptr ? Scaled(value, per_channel[2 * channel],
                                                              per_channel[2 * channel + 1])
                                                     : Scaled(value, multiplier, shift));
      if (++channel == channels) channel = 0;
    }
  }

  RW_HOST_DEVICE void operator()(int64_t begin, int64_t end) const {
    const Rescale self = *this;  // which a store of bytes cannot alias
    if (result_bytes == 1) return self.Store<int8_t>(begin, end);
    if (result_bytes == 2) return self.Store<int16_t>(begin, end);
    self.Store<int32_t>(begin, end);
  }
};

// Turns a table of radians into rows of cosines and then sines, as Backend::RopeAngles writes them.
// An item is an angle.
struct TurnAngles {
  const float* radians;  // [positions][pairs]
  float* rows;
  int64_t pairs, row_stride;

  RW_HOST_DEVICE void operator()(int64_t begin, int64_t end) const {
    for (int64_t i = begin; i < end; ++i) {
      const SinCos turn = SinCosOfRadians(radians[i]);
      float* row = rows + i / pairs * row_stride;
      row[i % pairs] = turn.cos;
      row[pairs + i % pairs] = turn.sin;
    }
  }

  RW_HOST_DEVICE static SinCos SinCosOfRadians(float angle) {
    if (!(fabsf(angle) < INFINITY)) return {NAN, NAN};
    const double turns = angle / kTwoPi;
    return SinCosOfTurns(static_cast<uint64_t>((turns - floor(turns)) * 0x1p63) << 1);
  }
};

// RoPE on [batch][tokens][heads][head_dim], with generation's arithmetic. An item is two values of
// a head; those past the rotary width are copied.
struct RotatePairs {
  const float* from;
  float* to;
  const float* angles;  // a row of cosines and then sines for each token
  int64_t angle_stride, tokens, heads, head_dim, pairs;
  bool halves;

  RW_HOST_DEVICE void operator()(int64_t begin, int64_t end) const {
    const int64_t items = head_dim / 2;
    for (int64_t head = begin / items; head * items < end; ++head) {
      const float* row = angles + head / heads % tokens * angle_stride;
      const int64_t start = head * items;
      for (int64_t i = begin > start ? begin - start : 0; i < items && start + i < end; ++i) {
        const bool apart = halves && i < pairs;
        const int64_t first = head * head_dim + (apart ? i : 2 * i);
        const int64_t second = first + (apart ? pairs : 1);
        const float x = from[first];
        const float y = from[second];
        to[first] = i < pairs ? fmaf(x, row[i], -(y * row[pairs + i])) : x;
        to[second] = i < pairs ? fmaf(x, row[pairs + i], y * row[i]) : y;
      }
    }
  }
};

// Divides floats or doubles in place. An item is one of them.
struct DivideValues {
  void* values;
  double divisor;
  bool doubles;

  RW_HOST_DEVICE void operator()(int64_t begin, int64_t end) const {
    for (int64_t i = begin; i < end; ++i) {
      if (doubles) {
        static_cast<double*>(values)[i] /= divisor;
      } else {
        static_cast<float*>(values)[i] /= static_cast<float>(divisor);
      }
    }
  }
};

// Puts zeros for the NaNs and infinities of each matrix, which cuSOLVER may overlook or fail on. An
// item is a column.
struct SetAsideNonFinite {
  Matrices a;
  bool hermitian;    // only the lower triangle counts
  uint8_t* had_any;  // for each column
  int32_t* failed;   // for each matrix; it is cleared

  RW_HOST_DEVICE void operator()(int64_t begin, int64_t end) const {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t column = i % a.columns;
      const int64_t top = hermitian ? column : 0;
      double* values = a.At(i / a.columns, top, column);
      // A Hermitian diagonal has no imaginary part to read.
      if (hermitian && a.complex) values[1] = 0;
      if (column == 0) failed[i / a.columns] = 0;
      had_any[i] = 0;
      for (int64_t j = 0; j < (a.rows - top) * a.parts(); ++j) {
        if (fabs(values[j]) < INFINITY) continue;
        values[j] = 0;
        had_any[i] = 1;
      }
    }
  }
};

// Marks the matrices that had such a value, or that overflowed to one. An item is a matrix.
struct FailNonFinite {
  Matrices result;
  const uint8_t* had_any;
  int32_t* failed;

  RW_HOST_DEVICE void operator()(int64_t begin, int64_t end) const {
    for (int64_t matrix = begin; matrix < end; ++matrix) {
      for (int64_t i = 0; i < result.columns; ++i) {
        const bool finite = fabs(*result.At(matrix, i, i)) < INFINITY;
        if (!finite || had_any[matrix * result.columns + i] != 0) failed[matrix] = 1;
      }
    }
  }
};

// Copies a part of each matrix's top left corner, and fills out the rest. An item is an element of
// the result, which is stored row by row.
struct TakeFactor {
  enum Part : int32_t { kWhole, kLower, kUnitLower, kUpper };
  Matrices from;
  double* to;
  int64_t rows, columns;
  Part part;
  const int32_t* failed = nullptr;  // where it is not 0, the part is NaN

  RW_HOST_DEVICE void operator()(int64_t begin, int64_t end) const {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t matrix = i / (rows * columns);
      const int64_t row = i / columns % rows;
      const int64_t column = i % columns;
      const bool unit = part == kUnitLower && row == column;
      const bool kept = part == kWhole || (part == kUpper ? row <= column : row >= column);
      for (int p = 0; p < from.parts(); ++p) {
        double value = unit && p == 0 ? 1 : 0;
        if (kept && !unit) {
          value = failed != nullptr && failed[matrix] != 0 ? NAN : from.At(matrix, row, column)[p];
        }
        to[i * from.parts() + p] = value;
      }
    }
  }
};

// Makes P of A = P L U from LAPACK's row swaps, which count from 1. An item is a row.
struct PermutationFromSwaps {
  const int32_t* swaps;
  uint8_t* to;
  int64_t size;

  RW_HOST_DEVICE void operator()(int64_t begin, int64_t end) const {
    for (int64_t i = begin; i < end; ++i) {
      int64_t place = i % size;
      const int32_t* own = swaps + (i - place);
      for (int64_t step = 0; step < size; ++step) {
        const int64_t other = own[step] - 1;
        place = place == step ? other : place == other ? step : place;
      }
      for (int64_t column = 0; column < size; ++column) to[i * size + column] = column == place;
    }
  }
};

// Orders eigenpairs by falling magnitude, the positive value first. An item is a pair.
struct OrderEigenpairs {
  Matrices vectors;
  const double* values;
  const int32_t* failed;  // where it is not 0, everything is NaN
  double* ordered_values;
  double* ordered_vectors;  // row by row

  // A total order, so that every place is taken even among NaNs.
  RW_HOST_DEVICE static uint64_t Key(double value) {
    const auto bits = std::bit_cast<uint64_t>(value);
    return bits << 1 | ~bits >> 63;
  }

  RW_HOST_DEVICE void operator()(int64_t begin, int64_t end) const {
    const int64_t size = vectors.rows;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t matrix = i / size;
      int64_t place = 0;
      for (int64_t j = matrix * size; j < (matrix + 1) * size; ++j) {
        place += Key(values[j]) > Key(values[i]) || (Key(values[j]) == Key(values[i]) && j < i);
      }
      const bool valid = failed[matrix] == 0;
      ordered_values[matrix * size + place] = valid ? values[i] : NAN;
      for (int64_t row = 0; row < size; ++row) {
        double* to = ordered_vectors + ((matrix * size + row) * size + place) * vectors.parts();
        for (int p = 0; p < vectors.parts(); ++p) {
          to[p] = valid ? vectors.At(matrix, row, i % size)[p] : NAN;
        }
      }
    }
  }
};

}  // namespace ropewalk::tensor::inline portable
