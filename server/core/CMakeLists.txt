# What every protocol shares. It links no gRPC, so its tests can run under ThreadSanitizer.
ropewalk_library(server_core
  SOURCES
    api_keys.cc call_memory.cc call_record.cc caller.cc credentials.cc dispatcher.cc gate.cc
    metrics.cc model_lifecycle.cc model_metrics.cc model_options.cc model_registry.cc
    model_sources.cc served_model.cc tls_material.cc
  DEPS ropewalk_chat_template ropewalk_hub ropewalk_text absl::strings OpenSSL::SSL
       prometheus-cpp::core)
target_sources(ropewalk PRIVATE model_loader.cc)
