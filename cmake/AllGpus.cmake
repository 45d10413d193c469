# Sets CMAKE_CUDA_ARCHITECTURES to every supported GPU that this nvcc knows.
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.8)
  set(CMAKE_CUDA_ARCHITECTURES 80-real 86-real 89-real 90)
  message(WARNING "sm_100 and sm_120 need nvcc 12.8, not ${CMAKE_CUDA_COMPILER_VERSION}: "
                  "on those GPUs the driver will compile the kernels from PTX")
else()
  set(CMAKE_CUDA_ARCHITECTURES 80-real 86-real 89-real 90-real 100-real 120)
endif()
