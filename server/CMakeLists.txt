foreach(folder metrics access registry api net http rest openai anthropic grpc tensor kserve)
  add_subdirectory(${folder})
endforeach()
ropewalk_library(server
  SOURCES http_port.cc server.cc
  DEPS ropewalk_kserve ropewalk_server_anthropic ropewalk_server_openai ropewalk_server_tensor_rpc)
add_subdirectory(cli)
