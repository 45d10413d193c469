ropewalk_library(client_tensor
  SOURCES function_builder.cc leases.cc op_writer.cc tensor_client.cc values.cc
  DEPS ropewalk_client ropewalk_proto_tensor)
