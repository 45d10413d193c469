# find_package(ropewalk) defines the target ropewalk::client.
include(CMakeFindDependencyMacro)
find_dependency(absl CONFIG)
find_dependency(fmt CONFIG)
# Debian's Protobuf has no CMake config.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_dependency(Protobuf MODULE)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/ropewalk-targets.cmake)
