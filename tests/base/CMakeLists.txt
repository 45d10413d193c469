ropewalk_test(base CORE
  SOURCES saved_text_test.cc shares_test.cc system_test.cc task_pool_test.cc
  DEPS ropewalk_base)
