# tests/simt compiles the same files as host C++.
file(GLOB model_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} model/*.cu)
set(tensor_kernels tensor/items.cu tensor/product_integers.cu tensor/softmax.cu)
set(tensor_files tensor/collectives.cc tensor/fft.cc tensor/linear_algebra.cc tensor/product.cc)
set(host_files attention_plan.cc cuda_backend.cc cuda_device.cc graphs.cc queue.cc stream.cc)
set(ROPEWALK_CUDA_FILES ${model_files} ${tensor_kernels} ${tensor_files} ${host_files} rope_abi.cu
    CACHE INTERNAL "")

if(NOT ROPEWALK_HAS_CUDA)
  return()
endif()

ropewalk_cuda_objects(ropewalk_cuda_model ${model_files})
ropewalk_cuda_objects(ropewalk_cuda_tensor_kernels ${tensor_kernels})
ropewalk_library(cuda_tensor
  SOURCES ${tensor_files} tensor/libraries.cc $<TARGET_OBJECTS:ropewalk_cuda_tensor_kernels>
  DEPS ropewalk_kernels CUDA::cudart_static ${CMAKE_DL_LIBS})
ropewalk_library(cuda_backend
  SOURCES ${host_files} $<TARGET_OBJECTS:ropewalk_cuda_model>
  DEPS ropewalk_cuda_tensor)

add_library(ropewalk_cuda MODULE plugin.cc)
target_link_libraries(ropewalk_cuda PRIVATE ropewalk_cuda_backend)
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
