ropewalk_test(base CORE
  SOURCES text_test.cc shares_test.cc system_test.cc task_pool_test.cc
  DEPS ropewalk_base)
