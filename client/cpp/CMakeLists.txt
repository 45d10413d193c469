ropewalk_library(client
  SOURCES client.cc connection.cc embeddings.cc resumption.cc
  DEPS ropewalk_base ropewalk_proto absl::strings PkgConfig::UTF8PROC)

ropewalk_library(client_commands
  SOURCES bench/grpc_target.cc bench/load.cc bench/openai_target.cc bench/report.cc
          cli/commands.cc cli/bench_command.cc cli/connection.cc cli/generate_commands.cc
          cli/generate_flags.cc cli/output.cc cli/verify_command.cc
  DEPS ropewalk_client CURL::libcurl nlohmann_json::nlohmann_json)
