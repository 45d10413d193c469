ropewalk_library(tensor_kernels
  SOURCES cpu_copy.cc cpu_elementwise.cc cpu_loops.cc
  DEPS ropewalk_dtype)
if(NOT ROPEWALK_SANITIZE)
  # Nothing reads the floating-point flags, and a loop with a choice in it then vectorizes.
  set_source_files_properties(cpu_loops.cc PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
  set_source_files_properties(cpu_elementwise.cc PROPERTIES COMPILE_OPTIONS -O3)
endif()
