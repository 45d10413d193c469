# It links no gRPC, so its tests can run under ThreadSanitizer.
ropewalk_library(server_registry
  SOURCES generation_support.cc model_lifecycle.cc model_loader.cc model_metrics.cc model_options.cc
          model_registry.cc sampling_fields.cc served_model.cc
  DEPS ropewalk_chat ropewalk_hub ropewalk_quantize ropewalk_server_access)
