ropewalk_library(kv_store SOURCES folder_store.cc memory_store.cc page_label.cc
  DEPS ropewalk_base OpenSSL::Crypto PkgConfig::XXHASH)
