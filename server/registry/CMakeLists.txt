# It links no gRPC, so its tests can run under ThreadSanitizer.
ropewalk_library(server_registry
  SOURCES generation_support.cc model_lifecycle.cc model_metrics.cc model_options.cc
          model_registry.cc model_sources.cc sampling_fields.cc served_model.cc
  DEPS ropewalk_hub ropewalk_quantize ropewalk_server_access ropewalk_chat absl::strings
       OpenSSL::SSL prometheus-cpp::core PkgConfig::XXHASH)
target_sources(ropewalk PRIVATE model_loader.cc)
