ropewalk_library(quantize
  SOURCES quant_mix.cc quantize.cc quantize_cache.cc
  DEPS ropewalk_formats)
