ropewalk_library(encoder
  SOURCES bert_runner.cc encoder.cc
  DEPS ropewalk_engine)
