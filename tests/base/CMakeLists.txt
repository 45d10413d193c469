ropewalk_test(base SOURCES system_test.cc DEPS ropewalk_base)
