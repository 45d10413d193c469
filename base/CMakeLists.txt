ropewalk_library(base
  SOURCES command_line.cc log.cc printable.cc system.cc trace.cc
  DEPS absl::status absl::statusor CLI11::CLI11 fmt::fmt spdlog::spdlog Threads::Threads)
target_compile_definitions(ropewalk_base PUBLIC ROPEWALK_VERSION="${PROJECT_VERSION}")
