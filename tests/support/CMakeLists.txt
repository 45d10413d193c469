ropewalk_library(test_support
  SOURCES device_rows.cc engine_harness.cc random_model.cc ../reference/naive.cc
  DEPS ropewalk_engine)
