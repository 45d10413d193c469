// Stands in for the header of CUDA's complex types.
#pragma once

struct alignas(8) cuComplex {
  float x, y;
};
struct alignas(16) cuDoubleComplex {
  double x, y;
};
