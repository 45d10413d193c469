#include "kernels/cuda/cuda_backend.h"

extern "C"
    [[gnu::visibility("default")]] const ropewalk::kernels::CudaPlugin ropewalk_cuda_plugin = {
        ROPEWALK_VERSION, ropewalk::kernels::cuda::ListDevices, ropewalk::kernels::cuda::Open};
