ropewalk_library(server_api
  SOURCES answer_constraint.cc call_record.cc choice_decoder.cc dispatcher.cc embedding_job.cc
          embedding_plan.cc event_stream.cc generation_request.cc prompt.cc request_plan.cc
  DEPS ropewalk_server_registry PkgConfig::XXHASH absl::strings OpenSSL::SSL prometheus-cpp::core)
# Two of GenerationService's methods.
target_link_libraries(ropewalk_server_grpc PUBLIC ropewalk_server_api)
