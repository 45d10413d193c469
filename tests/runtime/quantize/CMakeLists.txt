ropewalk_test(quantize SOURCES quantize_test.cc DEPS ropewalk_quantize)
