ropewalk_library(nn
  SOURCES activations.cc attention.cc layers.cc weight_store.cc
  DEPS ropewalk_formats PkgConfig::XXHASH)
