cmake_minimum_required(VERSION 3.22)
project(ropewalk VERSION 0.1.0 LANGUAGES C CXX)

option(ROPEWALK_BUILD_TESTS "Build the tests and the kernel benchmarks" OFF)
option(ROPEWALK_WERROR "Treat compiler warnings as errors" OFF)
set(ROPEWALK_SANITIZE "" CACHE STRING "Value for -fsanitize, such as address,undefined or thread")

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)
include(cmake/Cuda.cmake)

# Layers, lowest first. Each links only to earlier ones.
add_subdirectory(base)
add_subdirectory(kernels)
add_subdirectory(runtime)
add_subdirectory(proto)
add_subdirectory(client/cpp)
add_subdirectory(client/cpp/tensor)
add_subdirectory(server)

include(cmake/Packaging.cmake)

if(ROPEWALK_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
