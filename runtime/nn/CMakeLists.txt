ropewalk_library(nn
  SOURCES experts.cc layers.cc mixers.cc needs.cc pass.cc rotary.cc weight_store.cc
  DEPS ropewalk_formats ropewalk_kernels PkgConfig::XXHASH)
