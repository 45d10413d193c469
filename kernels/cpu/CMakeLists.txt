ropewalk_library(cpu
  SOURCES arena.cc attention_tasks.cc cpu_backend.cc expert_mixer.cc panels.cc simd_targets.cc
          thread_pool.cc
  DEPS ropewalk_dtype)
set_source_files_properties(panels.cc PROPERTIES COMPILE_OPTIONS -O3)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(simd_targets NEON)
else()
  set(simd_targets AVX2 AVX3 AVX3_DL)
endif()

# One copy of simd/ for each instruction set. Highway enables the set for our functions alone.
foreach(target ${simd_targets})
  add_library(ropewalk_simd_${target} OBJECT
    simd/attention.cc simd/delta_rule.cc simd/embed.cc simd/entry_points.cc simd/epilogue.cc
    simd/matmul_floats.cc simd/matmul_quantized.cc simd/norm.cc simd/pointwise.cc simd/quantize.cc
    simd/rope.cc simd/sample.cc)
  target_link_libraries(ropewalk_simd_${target} PRIVATE ropewalk_dtype hwy::hwy)
  target_compile_definitions(ropewalk_simd_${target} PRIVATE
    HWY_COMPILE_ONLY_STATIC HWY_WANT_AVX3_DL HWY_BASELINE_TARGETS=HWY_${target})
  if(NOT ROPEWALK_SANITIZE)
    target_compile_options(ropewalk_simd_${target} PRIVATE -O3)
  endif()
  target_sources(ropewalk_cpu PRIVATE $<TARGET_OBJECTS:ropewalk_simd_${target}>)
endforeach()
