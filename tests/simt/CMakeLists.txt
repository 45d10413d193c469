# The CUDA backend, unchanged, compiled as host C++ on top of the SIMT executor.
find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS context)
# A planted bug replaces one object.
set(CMAKE_UNITY_BUILD OFF)

list(TRANSFORM ROPEWALK_CUDA_FILES PREPEND ${PROJECT_SOURCE_DIR}/kernels/cuda/
     OUTPUT_VARIABLE backend_files)
set_source_files_properties(${backend_files} PROPERTIES LANGUAGE CXX)
ropewalk_library(simt
  SOURCES ${backend_files} cublas.cc cufft.cc cusolver.cc executor.cc graphs.cc memory.cc nccl.cc
          ptx_twins.cc runtime.cc
  DEPS ropewalk_kernels Boost::context ${CMAKE_DL_LIBS})
target_include_directories(ropewalk_simt PUBLIC include)
target_compile_definitions(ropewalk_simt PRIVATE ROPEWALK_NO_UNROLL)
if(NOT ROPEWALK_SANITIZE)
  # A GPU faults on a misaligned access.
  set_source_files_properties(${backend_files} PROPERTIES
    COMPILE_OPTIONS "-fsanitize=alignment;-fsanitize-undefined-trap-on-error")
  # These are slow to optimize.
  list(FILTER backend_files INCLUDE REGEX /cuda/tensor/)
  set_property(SOURCE ${backend_files} cufft.cc cusolver.cc nccl.cc
               APPEND PROPERTY COMPILE_OPTIONS -O1)
endif()

# Lets the end-to-end tests run the real server on the simulated device. It is never installed.
add_library(simt_plugin MODULE plugin.cc)
target_link_libraries(simt_plugin PRIVATE ropewalk_simt)
target_link_options(simt_plugin PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(simt_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
