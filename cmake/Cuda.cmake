# Turns CUDA on if nvcc is found.
option(ROPEWALK_CUDA "Build the CUDA plug-in if nvcc is found" ON)
option(ROPEWALK_ALL_GPUS "Compile for every supported GPU, as a release does" OFF)

if(ROPEWALK_CUDA AND NOT ROPEWALK_SANITIZE)
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(NOT ROPEWALK_CUDA OR ROPEWALK_SANITIZE OR NOT CMAKE_CUDA_COMPILER)
  set(ROPEWALK_HAS_CUDA OFF)
  return()
endif()

# A bare number also embeds PTX, which the driver compiles for any later GPU.
if(NOT CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
  message(WARNING "nvcc ${CMAKE_CUDA_COMPILER_VERSION} is older than 12: no CUDA plug-in")
  set(ROPEWALK_HAS_CUDA OFF)
  return()
endif()
if(ROPEWALK_ALL_GPUS)
  include(${CMAKE_CURRENT_LIST_DIR}/AllGpus.cmake)
endif()
find_package(CUDAToolkit REQUIRED)
set(ROPEWALK_HAS_CUDA ON)
# CMake before 3.25.2 does not know that nvcc has C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})

# ropewalk_cuda_objects(NAME FILES...) compiles .cu files with nvcc.
function(ropewalk_cuda_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE --fmad=false --expt-relaxed-constexpr
    -Xptxas=--warn-on-spills -Xcompiler=-ffp-contract=off,-fvisibility=hidden)
  if(ROPEWALK_WERROR)
    target_compile_options(${name} PRIVATE -Werror=all-warnings)
  endif()
  # clang-tidy cannot read CUDA's headers. It sees these files as tests/simt compiles them.
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
endfunction()
