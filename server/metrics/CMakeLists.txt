ropewalk_library(server_metrics
  SOURCES metrics.cc
  DEPS ropewalk_engine absl::strings OpenSSL::SSL prometheus-cpp::core)
