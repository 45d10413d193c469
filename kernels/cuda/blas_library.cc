#include <dlfcn.h>

#include <string>

#include "kernels/cuda/blas.h"

namespace ropewalk::cuda {

StatusOr<CublasFunctions> LoadCublas() {
  const std::string name = fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR);
  void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return Unavailable("cuBLAS cannot be loaded: {}", dlerror());
  Status status;
  const auto find = [&]<typename Function>(const char* symbol, Function*& function) {
    function = reinterpret_cast<Function*>(dlsym(library, symbol));
    if (function == nullptr) status = Unavailable("{} has no {}", name, symbol);
  };
  CublasFunctions functions = {};
  // Compiles only if our signatures are the header's.
  using Checked [[maybe_unused]] =
      decltype(CublasFunctions{cublasCreate_v2, cublasDestroy_v2, cublasSetStream_v2,
                               cublasSetMathMode, cublasGemmStridedBatchedEx});
  find("cublasCreate_v2", functions.create);
  find("cublasDestroy_v2", functions.destroy);
  find("cublasSetStream_v2", functions.set_stream);
  find("cublasSetMathMode", functions.set_math_mode);
  find("cublasGemmStridedBatchedEx", functions.gemm);
  RW_RETURN_IF_ERROR(status);
  return functions;
}

}  // namespace ropewalk::cuda
