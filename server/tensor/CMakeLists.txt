# The first links no gRPC, so its tests can run under ThreadSanitizer.
ropewalk_library(server_tensor
  SOURCES handle_store.cc tensor_host.cc
  DEPS ropewalk_graph ropewalk_server_registry)

ropewalk_library(server_tensor_calls
  SOURCES tensor_calls.cc tensor_messages.cc
  DEPS ropewalk_server_tensor ropewalk_proto_tensor)

ropewalk_library(server_tensor_rpc
  SOURCES tensor_service.cc tensor_streams.cc
  DEPS ropewalk_server_tensor_calls ropewalk_server_grpc)
