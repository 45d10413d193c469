# yaml-cpp 0.8 renamed its target.
ropewalk_library(server_cli
  SOURCES config_file.cc engine_settings.cc setting.cc setting_rows.cc settings.cc
          unused_settings.cc
  DEPS ropewalk_devices ropewalk_models ropewalk_server_registry absl::strings
       $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
target_sources(ropewalk PRIVATE
  doctor_command.cc main.cc model_file_commands.cc perplexity_command.cc serve_command.cc)
