ropewalk_test(engine
  SOURCES engine_test.cc memory_plan_test.cc same_bits_test.cc sampler_test.cc
          scheduler_test.cc
  DEPS ropewalk_test_support)
