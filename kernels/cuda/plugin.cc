#include "kernels/cuda/cuda_backend.h"

extern "C" [[gnu::visibility("default")]] const ropewalk::CudaPlugin ropewalk_cuda_plugin = {
    ROPEWALK_VERSION, ropewalk::cuda::ListDevices, ropewalk::cuda::Open};
