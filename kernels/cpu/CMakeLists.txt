if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(simd_targets NEON)
else()
  set(simd_targets AVX2 AVX3 AVX3_DL)
endif()

# Adds one copy of the files for each instruction set, which Highway enables for our functions alone.
function(ropewalk_simd_sources library)
  foreach(target ${simd_targets})
    set(objects ${library}_${target})
    add_library(${objects} OBJECT ${ARGN})
    target_link_libraries(${objects} PRIVATE ropewalk_quant hwy::hwy)
    target_compile_definitions(${objects} PRIVATE
      HWY_COMPILE_ONLY_STATIC HWY_WANT_AVX3_DL HWY_BASELINE_TARGETS=HWY_${target})
    if(NOT ROPEWALK_SANITIZE)
      target_compile_options(${objects} PRIVATE -O3)
    endif()
    target_sources(${library} PRIVATE $<TARGET_OBJECTS:${objects}>)
  endforeach()
endfunction()

# These are tuned one by one, and what else is in a unit changes what is inlined.
file(GLOB tuned_files model/attention.cc model/matmul_*.cc model/sample.cc tensor/product_block.cc)
set_source_files_properties(${tuned_files} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
ropewalk_library(cpu_simd SOURCES simd/panels.cc DEPS ropewalk_quant)
set_source_files_properties(simd/panels.cc PROPERTIES COMPILE_OPTIONS -O3)

ropewalk_library(cpu_model DEPS ropewalk_cpu_simd)
file(GLOB model_files CONFIGURE_DEPENDS model/*.cc)
ropewalk_simd_sources(ropewalk_cpu_model ${model_files})

find_package(Eigen3 CONFIG REQUIRED)
# KissFFT's C++ form is one header.
find_path(KISSFFT_INCLUDE_DIR kissfft/kissfft.hh REQUIRED)
ropewalk_library(cpu_tensor
  SOURCES tensor/copy.cc tensor/elementwise.cc tensor/fft.cc tensor/linear_algebra.cc
          tensor/loops.cc tensor/order.cc tensor/product.cc tensor/softmax.cc tensor/tridiagonal.cc
  DEPS ropewalk_kernels)
ropewalk_simd_sources(ropewalk_cpu_tensor tensor/product_block.cc tensor/softmax_run.cc)
target_link_libraries(ropewalk_cpu_tensor PRIVATE Eigen3::Eigen)
target_include_directories(ropewalk_cpu_tensor SYSTEM PRIVATE ${KISSFFT_INCLUDE_DIR})
target_compile_definitions(ropewalk_cpu_tensor PRIVATE EIGEN_MPL2_ONLY EIGEN_DONT_PARALLELIZE)
if(NOT ROPEWALK_SANITIZE)
  # Nothing reads the floating-point flags, and a loop with a choice in it then vectorizes.
  set_source_files_properties(tensor/loops.cc tensor/order.cc tensor/tridiagonal.cc
    PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
  set_source_files_properties(tensor/elementwise.cc PROPERTIES COMPILE_OPTIONS -O3)
endif()

ropewalk_library(cpu
  SOURCES attention_tasks.cc cpu_backend.cc cpu_device.cc expert_mixer.cc memory.cc simd_targets.cc
  DEPS ropewalk_cpu_model ropewalk_cpu_tensor)
ropewalk_simd_sources(ropewalk_cpu simd_table.cc)
