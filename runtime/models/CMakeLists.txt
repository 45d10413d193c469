ropewalk_library(models
  SOURCES architectures.cc config.cc gpt2.cc llama.cc phi3.cc rope_config.cc rotary.cc transformer.cc
  DEPS ropewalk_nn)
