ropewalk_test(kernels
  SOURCES attention_test.cc math_test.cc matmul_test.cc norm_test.cc sample_test.cc
          thread_pool_test.cc
  DEPS ropewalk_test_support)
