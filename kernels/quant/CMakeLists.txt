ropewalk_library(quant SOURCES decode.cc dtype.cc encode.cc DEPS ropewalk_base)
# Nothing reads the floating-point flags, and a loop with a choice in it then vectorizes.
set_source_files_properties(decode.cc encode.cc PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
