ropewalk_library(grammar SOURCES json.cc DEPS ropewalk_text)
