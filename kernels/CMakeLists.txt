# These files spend their time in the optimizer, and are tuned one by one.
set(CMAKE_UNITY_BUILD OFF)

ropewalk_library(dtype SOURCES dtype.cc DEPS ropewalk_base)
add_subdirectory(cpu)
add_subdirectory(cuda)
ropewalk_library(devices SOURCES devices.cc DEPS ropewalk_cpu ${CMAKE_DL_LIBS})
add_subdirectory(tensor)
add_subdirectory(tensor/heavy)
