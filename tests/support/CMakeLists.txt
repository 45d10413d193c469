ropewalk_library(test_support
  SOURCES device_rows.cc random_model.cc ../reference/naive.cc
  DEPS ropewalk_cpu ropewalk_formats)
