# tests/simt compiles the same files as host C++.
set(kernel_files attention.cu attention_exact.cu delta_rule.cu embed.cu experts.cu matmul_floats.cu
                 matmul_quantized.cu norm.cu pointwise.cu quantize.cu rope.cu sample.cu tiles.cu)
set(host_files attention_plan.cc blas.cc cuda_backend.cc device_memory.cc devices.cc graphs.cc
               queue.cc)
set(ROPEWALK_CUDA_FILES ${kernel_files} ${host_files} rope_abi.cu CACHE INTERNAL "")

if(NOT ROPEWALK_HAS_CUDA)
  return()
endif()

ropewalk_cuda_objects(ropewalk_cuda_kernels ${kernel_files})
ropewalk_library(cuda_backend
  SOURCES ${host_files} blas_library.cc $<TARGET_OBJECTS:ropewalk_cuda_kernels>
  DEPS ropewalk_cpu CUDA::cudart_static)

include(../tensor/cuda_files.cmake)
ropewalk_cuda_objects(ropewalk_cuda_tensor_kernels ${TENSOR_CUDA_KERNELS})
ropewalk_library(cuda_tensor
  SOURCES ${TENSOR_CUDA_HOST} ${HEAVY_CUDA_REAL} $<TARGET_OBJECTS:ropewalk_cuda_tensor_kernels>
  DEPS ropewalk_cuda_backend ${CMAKE_DL_LIBS})

add_library(ropewalk_cuda MODULE plugin.cc)
target_link_libraries(ropewalk_cuda PRIVATE ropewalk_cuda_tensor)
target_link_options(ropewalk_cuda PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
set_target_properties(ropewalk_cuda PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ropewalk)
install(TARGETS ropewalk_cuda DESTINATION lib/ropewalk)

ropewalk_cuda_objects(ropewalk_rope_kernels rope_abi.cu)
add_library(ropewalk_rope SHARED $<TARGET_OBJECTS:ropewalk_rope_kernels>)
target_link_libraries(ropewalk_rope PRIVATE CUDA::cudart_static)
target_link_options(ropewalk_rope PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
set_target_properties(ropewalk_rope PROPERTIES
  LINKER_LANGUAGE CXX SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
install(TARGETS ropewalk_rope DESTINATION lib)
install(FILES ../rope.h DESTINATION include/ropewalk)
