ropewalk_library(server_access
  SOURCES api_keys.cc caller.cc credentials.cc gate.cc tls_material.cc
  DEPS ropewalk_server_metrics OpenSSL::SSL)
