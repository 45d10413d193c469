ropewalk_library(server_rpc
  SOURCES call.cc generation_service.cc messages.cc model_service.cc rpc_server.cc stall_watch.cc
          tls_credentials.cc
  DEPS ropewalk_server_core ropewalk_proto absl::synchronization gRPC::grpc++_reflection)
