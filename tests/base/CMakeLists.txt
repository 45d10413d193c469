ropewalk_test(base SOURCES saved_text_test.cc system_test.cc DEPS ropewalk_base)
