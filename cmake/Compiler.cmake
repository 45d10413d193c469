set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
# The CUDA plug-in links some of the static libraries.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# The kernels ask for -O3 themselves; elsewhere it only lengthens the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Most of a small file's time goes to its headers, so a library's files are compiled as one. Its
# private names must therefore differ from file to file.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile several files as one")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# nvcc has options of its own, in Cuda.cmake.
function(add_host_options)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${ARGN}>")
endfunction()

# A multiply and add that the compiler fuses on one machine and not another changes the bits.
add_host_options(-ffp-contract=off -fno-math-errno -fno-semantic-interposition)
add_host_options(-Wall -Wextra -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports these falsely inside std::string, std::optional, absl::InlinedVector and its
  # own intrinsics. clang-tidy looks for the same mistakes.
  add_host_options(-Wno-restrict -Wno-uninitialized -Wno-maybe-uninitialized -Wno-array-bounds)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    # Otherwise, with -fivopts, GCC 12 compiles the packing of Q2_K weights to nothing.
    add_host_options(-fno-delete-null-pointer-checks)
  endif()
endif()
if(ROPEWALK_WERROR)
  add_host_options(-Werror)
endif()

if(ROPEWALK_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -DNDEBUG")
  add_host_options(-fsanitize=${ROPEWALK_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ROPEWALK_SANITIZE})
  # Instrumenting unrolled kernels takes minutes.
  add_compile_definitions(ROPEWALK_NO_UNROLL)
endif()

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()
