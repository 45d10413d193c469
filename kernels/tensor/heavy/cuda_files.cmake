# For the CUDA plug-in, and for tests/simt, which compiles the same files as host C++.
set(HEAVY_CUDA_KERNELS multiply_integers.cu small_kernels.cu)
set(HEAVY_CUDA_HOST collectives.cc fourier.cc gpu_heavy.cc solver.cc)
# The plug-in loads the libraries, and the simulator has stand-ins for them.
set(HEAVY_CUDA_REAL libraries.cc)
set(HEAVY_STAND_INS cufft.cc cusolver.cc nccl.cc)

foreach(list HEAVY_CUDA_KERNELS HEAVY_CUDA_HOST HEAVY_CUDA_REAL)
  list(TRANSFORM ${list} PREPEND ${CMAKE_CURRENT_LIST_DIR}/cuda/)
endforeach()
list(TRANSFORM HEAVY_STAND_INS PREPEND ${PROJECT_SOURCE_DIR}/tests/simt/)
