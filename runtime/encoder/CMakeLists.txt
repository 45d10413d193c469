ropewalk_library(encoder
  SOURCES bert.cc bert_runner.cc encoder.cc
  DEPS ropewalk_engine)
