ropewalk_library(kv SOURCES page_pool.cc DEPS ropewalk_dtype)
