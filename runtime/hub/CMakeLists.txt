ropewalk_library(hub
  SOURCES http.cc hub.cc hub_cache.cc hub_client.cc hub_environment.cc hub_files.cc
  DEPS ropewalk_models absl::strings CURL::libcurl OpenSSL::Crypto)
# For server/core, until it names this library itself.
target_link_libraries(ropewalk_hub PUBLIC ropewalk_quantize)
