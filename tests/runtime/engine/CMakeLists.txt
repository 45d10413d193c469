ropewalk_test(engine CORE
  SOURCES caching_test.cc endurance_test.cc engine_test.cc hybrid_test.cc memory_plan_test.cc
          outputs_test.cc same_bits_test.cc sampler_test.cc scheduler_test.cc speculation_test.cc
  DEPS ropewalk_test_support)
ropewalk_test(engine_simt SOURCES simt_test.cc DEPS ropewalk_test_support ropewalk_simt LABEL simt)
