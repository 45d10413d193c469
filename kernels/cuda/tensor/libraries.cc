#include "kernels/cuda/tensor/libraries.h"

#include <dlfcn.h>

#include <string>

namespace ropewalk::kernels::cuda::tensors {
namespace {

// It is never unloaded.
class SharedLibrary {
 public:
  SharedLibrary(const char* name, int version)
      : file_(fmt::format("lib{}.so.{}", name, version)),
        handle_(dlopen(file_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) status_ = Unavailable("{} cannot be loaded: {}", file_, dlerror());
  }

  // The first failure.
  const Status& status() const { return status_; }

  void* Find(const char* symbol) {
    void* address = handle_ != nullptr ? dlsym(handle_, symbol) : nullptr;
    if (address == nullptr) status_.Update(Unavailable("{} has no {}", file_, symbol));
    return address;
  }

 private:
  std::string file_;
  void* handle_;
  Status status_;
};

// Compiles only if the pointer has the signature that the library's header gives the symbol.
#define RW_FIND(library, pointer, symbol)                                          \
  ((pointer) = reinterpret_cast<decltype(static_cast<decltype(pointer)>(symbol))>( \
       (library).Find(#symbol)))

#define RW_FIND_ROUTINES(routines, potrf_, getrf_, geqrf_, orgqr_, syevd_)  \
  RW_FIND(library, (routines).potrf_size, cusolverDn##potrf_##_bufferSize); \
  RW_FIND(library, (routines).potrf, cusolverDn##potrf_);                   \
  RW_FIND(library, (routines).getrf_size, cusolverDn##getrf_##_bufferSize); \
  RW_FIND(library, (routines).getrf, cusolverDn##getrf_);                   \
  RW_FIND(library, (routines).geqrf_size, cusolverDn##geqrf_##_bufferSize); \
  RW_FIND(library, (routines).geqrf, cusolverDn##geqrf_);                   \
  RW_FIND(library, (routines).orgqr_size, cusolverDn##orgqr_##_bufferSize); \
  RW_FIND(library, (routines).orgqr, cusolverDn##orgqr_);                   \
  RW_FIND(library, (routines).syevd_size, cusolverDn##syevd_##_bufferSize); \
  RW_FIND(library, (routines).syevd, cusolverDn##syevd_)

}  // namespace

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

StatusOr<CusolverFunctions> LoadCusolver() {
  SharedLibrary library("cusolver", CUSOLVER_VER_MAJOR);
  CusolverFunctions functions = {};
  RW_FIND(library, functions.create, cusolverDnCreate);
  RW_FIND(library, functions.destroy, cusolverDnDestroy);
  RW_FIND(library, functions.set_stream, cusolverDnSetStream);
  RW_FIND_ROUTINES(functions.real, Dpotrf, Dgetrf, Dgeqrf, Dorgqr, Dsyevd);
  RW_FIND_ROUTINES(functions.complex, Zpotrf, Zgetrf, Zgeqrf, Zungqr, Zheevd);
  RW_RETURN_IF_ERROR(library.status());
  return functions;
}

StatusOr<CufftFunctions> LoadCufft() {
  SharedLibrary library("cufft", CUFFT_VER_MAJOR);
  CufftFunctions functions = {};
  RW_FIND(library, functions.create, cufftCreate);
  RW_FIND(library, functions.destroy, cufftDestroy);
  RW_FIND(library, functions.set_auto_allocation, cufftSetAutoAllocation);
  RW_FIND(library, functions.make_plan, cufftMakePlanMany64);
  RW_FIND(library, functions.set_work_area, cufftSetWorkArea);
  RW_FIND(library, functions.set_stream, cufftSetStream);
  RW_FIND(library, functions.run_singles, cufftExecC2C);
  RW_FIND(library, functions.run_doubles, cufftExecZ2Z);
  RW_RETURN_IF_ERROR(library.status());
  return functions;
}

#if defined(ROPEWALK_HAS_NCCL)

StatusOr<NcclFunctions> LoadNccl() {
  SharedLibrary library("nccl", NCCL_MAJOR);
  NcclFunctions functions = {};
  RW_FIND(library, functions.init_all, ncclCommInitAll);
  RW_FIND(library, functions.group_start, ncclGroupStart);
  RW_FIND(library, functions.group_end, ncclGroupEnd);
  RW_FIND(library, functions.all_reduce, ncclAllReduce);
  RW_FIND(library, functions.all_gather, ncclAllGather);
  RW_RETURN_IF_ERROR(library.status());
  return functions;
}

#endif

}  // namespace ropewalk::kernels::cuda::tensors
