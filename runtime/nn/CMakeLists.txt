ropewalk_library(nn
  SOURCES activations.cc attention.cc delta_net.cc embedding_usage.cc experts.cc layers.cc
          output_step.cc weight_store.cc
  DEPS ropewalk_formats PkgConfig::XXHASH)
