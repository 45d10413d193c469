ropewalk_test(tensor SOURCES tensor_test.cc DEPS ropewalk_tensor)
