# Layers, lowest first. numeric/ and ops/ have only headers.
add_subdirectory(quant)
ropewalk_library(kernels
  SOURCES device.cc slices.cc thread_pool.cc
  DEPS ropewalk_quant absl::function_ref)
add_subdirectory(cpu)
add_subdirectory(cuda)
ropewalk_library(devices SOURCES discovery/devices.cc DEPS ropewalk_cpu ${CMAKE_DL_LIBS})
