ropewalk_library(base
  SOURCES command_line.cc fair_pool.cc log.cc nearest_name.cc printable.cc saved_text.cc shares.cc
          system.cc trace.cc worker_pool.cc
  DEPS absl::cord absl::status absl::statusor CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json
       spdlog::spdlog Threads::Threads)
target_compile_definitions(ropewalk_base PUBLIC ROPEWALK_VERSION="${PROJECT_VERSION}")
