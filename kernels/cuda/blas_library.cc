#include "kernels/cuda/blas_library.h"

#include "kernels/cuda/blas.h"

namespace ropewalk::cuda {

StatusOr<CublasFunctions> LoadCublas() {
  SharedLibrary library("cublas", CUBLAS_VER_MAJOR);
  CublasFunctions functions = {};
  RW_FIND(library, functions.create, cublasCreate_v2);
  RW_FIND(library, functions.destroy, cublasDestroy_v2);
  RW_FIND(library, functions.set_stream, cublasSetStream_v2);
  RW_FIND(library, functions.set_math_mode, cublasSetMathMode);
  RW_FIND(library, functions.gemm, cublasGemmStridedBatchedEx);
  RW_FIND(library, functions.real_trsm, cublasDtrsm_v2);
  RW_FIND(library, functions.complex_trsm, cublasZtrsm_v2);
  RW_RETURN_IF_ERROR(library.status());
  return functions;
}

}  // namespace ropewalk::cuda
