# yaml-cpp 0.8 renamed its target.
ropewalk_library(server_cli
  SOURCES config_file.cc engine_settings.cc setting.cc setting_rows.cc settings.cc
          unused_settings.cc
  DEPS ropewalk_server_registry
       $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)

add_executable(ropewalk
  doctor_command.cc main.cc model_file_commands.cc perplexity_command.cc serve_command.cc)
target_link_libraries(ropewalk PRIVATE ropewalk_client_commands ropewalk_server ropewalk_server_cli)
install(TARGETS ropewalk)
if(TARGET ropewalk_cuda)
  add_dependencies(ropewalk ropewalk_cuda)
endif()
