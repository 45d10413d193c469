ropewalk_test(nn SOURCES needs_test.cc DEPS ropewalk_nn ropewalk_cpu)
