ropewalk_library(nn
  SOURCES attention.cc delta_net.cc experts.cc layers.cc needs.cc pass.cc rotary.cc weight_store.cc
  DEPS ropewalk_formats PkgConfig::XXHASH)
