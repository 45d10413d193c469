ropewalk_library(server_metrics SOURCES metrics.cc DEPS ropewalk_engine prometheus-cpp::core)
