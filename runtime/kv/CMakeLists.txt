ropewalk_library(kv
  SOURCES kv_cache.cc page_label.cc page_pool.cc recurrent_states.cc spill.cc spill_folder.cc
  DEPS ropewalk_formats OpenSSL::Crypto PkgConfig::XXHASH)
