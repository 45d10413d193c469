add_executable(ropewalk server.cc)
target_link_libraries(ropewalk PRIVATE
  ropewalk_client_commands ropewalk_engine ropewalk_server_http ropewalk_server_rpc
  ropewalk_server_settings)
install(TARGETS ropewalk)
if(TARGET ropewalk_cuda)
  add_dependencies(ropewalk ropewalk_cuda)
endif()

add_subdirectory(core)
add_subdirectory(generation)
add_subdirectory(net)
add_subdirectory(http)
add_subdirectory(rpc)
add_subdirectory(cli)
add_subdirectory(embedding)
add_subdirectory(tensor)
add_subdirectory(kserve)
