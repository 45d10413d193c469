ropewalk_library(dtype SOURCES dtype.cc DEPS ropewalk_base)
add_subdirectory(cpu)
