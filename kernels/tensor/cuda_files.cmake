# The tensor service's part of the CUDA plug-in. tests/simt compiles the same files as host C++.
include(${CMAKE_CURRENT_LIST_DIR}/heavy/cuda_files.cmake)
set(TENSOR_CUDA_KERNELS ${CMAKE_CURRENT_LIST_DIR}/cuda_kernels.cu ${HEAVY_CUDA_KERNELS})
set(TENSOR_CUDA_HOST ${CMAKE_CURRENT_LIST_DIR}/cuda_gpu.cc ${HEAVY_CUDA_HOST})
