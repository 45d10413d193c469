find_package(benchmark CONFIG REQUIRED)

add_executable(kernel_bench kernel_bench.cc)
target_link_libraries(kernel_bench PRIVATE ropewalk_test_support benchmark::benchmark_main)

add_executable(machine_limits machine_limits.cc)
target_link_libraries(machine_limits PRIVATE ropewalk_cpu)
