ropewalk_library(formats
  SOURCES
    checkpoint.cc decode.cc encode.cc file.cc gguf_header.cc gguf_reader.cc gguf_writer.cc
    json_file.cc metadata.cc quant_mix.cc quantize.cc tensor_file.cc
  DEPS ropewalk_dtype nlohmann_json::nlohmann_json)
set_source_files_properties(decode.cc encode.cc PROPERTIES COMPILE_OPTIONS -O3)
