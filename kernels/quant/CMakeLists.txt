ropewalk_library(quant SOURCES decode.cc dtype.cc encode.cc DEPS ropewalk_base)
set_source_files_properties(decode.cc encode.cc PROPERTIES COMPILE_OPTIONS -O3)
