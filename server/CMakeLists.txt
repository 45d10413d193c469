add_executable(ropewalk main.cc model_file_commands.cc server.cc)
target_link_libraries(ropewalk PRIVATE
  ropewalk_client_commands ropewalk_engine ropewalk_server_http ropewalk_server_rpc
  ropewalk_server_settings)
install(TARGETS ropewalk)
if(TARGET ropewalk_cuda)
  add_dependencies(ropewalk ropewalk_cuda)
endif()

add_subdirectory(core)
add_subdirectory(generation)
add_subdirectory(http)
add_subdirectory(rpc)
add_subdirectory(cli)
add_subdirectory(embedding)
add_subdirectory(tensor)
add_subdirectory(kserve)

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
