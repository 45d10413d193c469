ropewalk_test(base CORE
  SOURCES json_test.cc shares_test.cc system_test.cc task_pool_test.cc text_test.cc
  DEPS ropewalk_base)
