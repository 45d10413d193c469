# Linked once for each kind of backend.
add_library(conformance_suite OBJECT
  attention_test.cc experts_test.cc matmul_test.cc norm_test.cc sample_test.cc scenarios.cc)
target_link_libraries(conformance_suite PUBLIC ropewalk_test_support GTest::gtest)
target_compile_options(conformance_suite PRIVATE -O1)

ropewalk_test(kernels
  SOURCES cpu_backends.cc cpu_device_test.cc math_test.cc thread_pool_test.cc
  DEPS conformance_suite)

add_executable(simd_digests simd_digests.cc)
target_link_libraries(simd_digests PRIVATE ropewalk_cpu)
