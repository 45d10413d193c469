ropewalk_library(text
  SOURCES stop_matcher.cc text_stream.cc utf8.cc
  DEPS ropewalk_base)
