ropewalk_library(base
  SOURCES command_line.cc file.cc json.cc log.cc shares.cc system.cc task_pool.cc
          text.cc trace.cc utf8.cc
  DEPS absl::cord absl::status absl::statusor absl::strings CLI11::CLI11 fmt::fmt
       nlohmann_json::nlohmann_json spdlog::spdlog Threads::Threads)
target_compile_definitions(ropewalk_base PUBLIC ROPEWALK_VERSION="${PROJECT_VERSION}")
