find_package(Eigen3 CONFIG REQUIRED)
# KissFFT's C++ form is one header.
find_path(KISSFFT_INCLUDE_DIR kissfft/kissfft.hh REQUIRED)

ropewalk_library(heavy_kernels
  SOURCES cpu/cpu_kernels.cc cpu/fft.cc cpu/linear_algebra.cc cpu/multiply.cc cpu/slices.cc
  DEPS ropewalk_cpu)
target_link_libraries(ropewalk_heavy_kernels PRIVATE Eigen3::Eigen)
target_include_directories(ropewalk_heavy_kernels SYSTEM PRIVATE ${KISSFFT_INCLUDE_DIR})
target_compile_definitions(ropewalk_heavy_kernels PRIVATE EIGEN_MPL2_ONLY EIGEN_DONT_PARALLELIZE)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(simd_targets NEON)
else()
  set(simd_targets AVX2 AVX3 AVX3_DL)
endif()

foreach(target ${simd_targets})
  set(library ropewalk_heavy_simd_${target})
  add_library(${library} OBJECT cpu/simd/multiply.cc cpu/simd/softmax.cc)
  target_link_libraries(${library} PRIVATE ropewalk_dtype hwy::hwy)
  target_compile_definitions(${library} PRIVATE
    HWY_COMPILE_ONLY_STATIC HWY_WANT_AVX3_DL HWY_BASELINE_TARGETS=HWY_${target})
  if(NOT ROPEWALK_SANITIZE)
    target_compile_options(${library} PRIVATE -O3)
  endif()
  target_sources(ropewalk_heavy_kernels PRIVATE $<TARGET_OBJECTS:${library}>)
endforeach()
