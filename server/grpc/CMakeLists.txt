find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto PATH_SUFFIXES share/grpc-proto REQUIRED)
ropewalk_proto_library(standard_proto ${GRPC_PROTO_DIR} MESSAGES_ONLY
  grpc/health/v1/health.proto grpc/reflection/v1alpha/reflection.proto)

ropewalk_library(server_grpc
  SOURCES call.cc claims.cc embedding_rpc.cc generation_service.cc grpc_connection.cc
          grpc_stream.cc grpc_wire.cc messages.cc model_service.cc rpc_server.cc
          standard_services.cc verify_rpc.cc
  DEPS ropewalk_proto ropewalk_server_net ropewalk_server_openai ropewalk_standard_proto
       absl::synchronization PkgConfig::NGHTTP2 ZLIB::ZLIB)
