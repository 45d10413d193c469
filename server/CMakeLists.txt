# What every protocol shares. It links no gRPC, so its tests can run under ThreadSanitizer.
ropewalk_library(server_core
  SOURCES
    core/choice_decoder.cc core/dispatcher.cc core/event_stream.cc core/metrics.cc
    core/model_registry.cc core/prompt.cc core/request_plan.cc core/served_model.cc
    core/worker_pool.cc
  DEPS ropewalk_chat_template ropewalk_text absl::strings prometheus-cpp::core)

ropewalk_library(server_http
  SOURCES http/http_server.cc http/status_routes.cc
  DEPS ropewalk_server_core Boost::headers)

ropewalk_library(server_rpc
  SOURCES rpc/generation_service.cc rpc/messages.cc rpc/model_service.cc rpc/rpc_server.cc
  DEPS ropewalk_server_core ropewalk_proto gRPC::grpc++_reflection)

# yaml-cpp 0.8 renamed its target.
ropewalk_library(server_settings
  SOURCES cli/config_file.cc cli/settings.cc
  DEPS ropewalk_devices ropewalk_formats ropewalk_text absl::strings
       $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)

add_executable(ropewalk
  main.cc model_file_commands.cc server.cc core/model_loader.cc
  cli/doctor_command.cc cli/perplexity_command.cc cli/serve_command.cc cli/stop_signal.cc)
target_link_libraries(ropewalk PRIVATE
  ropewalk_client_commands ropewalk_engine ropewalk_server_http ropewalk_server_rpc
  ropewalk_server_settings)
install(TARGETS ropewalk)
if(TARGET ropewalk_cuda)
  add_dependencies(ropewalk ropewalk_cuda)
endif()

# gRPC implements the health service, but reflection can describe it only if its descriptor is
# linked in. Nothing refers to that code, so it goes in the program and not in a library.
find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto PATH_SUFFIXES share/grpc-proto)
if(GRPC_PROTO_DIR)
  set(health_proto ${GRPC_PROTO_DIR}/grpc/health/v1/health.proto)
  set(health_stem ${PROJECT_BINARY_DIR}/generated/grpc/health/v1/health)
  add_custom_command(
    OUTPUT ${health_stem}.pb.cc ${health_stem}.pb.h
    COMMAND protobuf::protoc -I${GRPC_PROTO_DIR} --cpp_out=${PROJECT_BINARY_DIR}/generated
            ${health_proto}
    DEPENDS ${health_proto})
  target_sources(ropewalk PRIVATE ${health_stem}.pb.cc)
  set_source_files_properties(${health_stem}.pb.cc PROPERTIES COMPILE_OPTIONS -w)
else()
  message(WARNING "No health.proto (Debian's grpc-proto): reflection will not describe health")
endif()
