ropewalk_test(formats SOURCES gguf_test.cc DEPS ropewalk_formats)
