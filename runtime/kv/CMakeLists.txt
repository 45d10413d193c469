ropewalk_library(kv SOURCES kv_cache.cc page_pool.cc recurrent_states.cc spill.cc
  DEPS ropewalk_kv_store)
