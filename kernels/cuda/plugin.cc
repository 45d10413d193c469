#include "kernels/cuda/cuda_backend.h"
#include "kernels/tensor/cuda_gpu.h"

extern "C" [[gnu::visibility("default")]] const ropewalk::CudaPlugin ropewalk_cuda_plugin = {
    ROPEWALK_VERSION, ropewalk::cuda::ListDevices, ropewalk::cuda::MakeBackend,
    ropewalk::tensor::OpenCudaGpu};
