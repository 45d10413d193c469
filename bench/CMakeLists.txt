find_package(benchmark CONFIG REQUIRED)

add_executable(kernel_bench kernel_bench.cc)
target_link_libraries(kernel_bench PRIVATE ropewalk_test_support benchmark::benchmark_main)

add_executable(machine_limits machine_limits.cc)
target_link_libraries(machine_limits PRIVATE ropewalk_cpu)

add_executable(scaling scaling.cc)
target_link_libraries(scaling PRIVATE ropewalk_engine)

# gpu_bench, and simt_bench, which shows on the simulator that it runs to its end.
function(ropewalk_gpu_bench name backend)
  add_executable(${name} gpu/gpu_bench.cc gpu/steps.cc gpu/timer.cc)
  target_link_libraries(${name} PRIVATE ropewalk_check ropewalk_models ${backend})
  target_compile_options(${name} PRIVATE -O1)
endfunction()
ropewalk_gpu_bench(simt_bench ropewalk_simt)
if(ROPEWALK_HAS_CUDA)
  ropewalk_gpu_bench(gpu_bench ropewalk_cuda_backend)
  set_target_properties(gpu_bench PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()
