# What every protocol shares. It links no gRPC, so its tests can run under ThreadSanitizer.
ropewalk_library(server_core
  SOURCES dispatcher.cc metrics.cc model_registry.cc served_model.cc worker_pool.cc
  DEPS ropewalk_chat_template ropewalk_text absl::strings prometheus-cpp::core)
target_sources(ropewalk PRIVATE model_loader.cc)
