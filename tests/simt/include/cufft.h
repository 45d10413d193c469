// Stands in for cuFFT's header, with the real names and values.
#pragma once

#include <cuComplex.h>
#include <cuda_runtime.h>

using cufftHandle = int;
using cufftComplex = cuComplex;
using cufftDoubleComplex = cuDoubleComplex;
enum cufftResult {
  CUFFT_SUCCESS = 0,
  CUFFT_INVALID_PLAN = 1,
  CUFFT_INVALID_VALUE = 4,
  CUFFT_INVALID_SIZE = 8,
  CUFFT_NO_WORKSPACE = 13
};
enum cufftType { CUFFT_C2C = 0x29, CUFFT_Z2Z = 0x69 };
inline constexpr int CUFFT_FORWARD = -1;
inline constexpr int CUFFT_INVERSE = 1;
