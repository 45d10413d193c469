ropewalk_library(hub
  SOURCES http.cc hub.cc hub_cache.cc hub_client.cc hub_environment.cc hub_files.cc
  DEPS ropewalk_models absl::strings CURL::libcurl OpenSSL::Crypto)
