ropewalk_library(models
  SOURCES architectures.cc cache_layout.cc config.cc gemma.cc gemma_config.cc gpt2.cc gpt_oss.cc
          llama.cc phi3.cc qwen35.cc rope_config.cc rotary.cc transformer.cc
  DEPS ropewalk_nn)
