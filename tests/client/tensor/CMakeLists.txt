ropewalk_test(tensor_client LABEL client
  SOURCES tensor_client_test.cc
  DEPS ropewalk_client_tensor ropewalk_server_tensor_rpc)
