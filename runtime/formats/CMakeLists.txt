ropewalk_library(formats
  SOURCES describe.cc json_file.cc metadata.cc progress.cc tensor_file.cc gguf_header.cc
          gguf_reader.cc gguf_writer.cc hf_checkpoint.cc hf_config.cc hf_rearranged.cc
          hf_sampling.cc hf_sentence_files.cc safetensors.cc
  DEPS ropewalk_quant nlohmann_json::nlohmann_json PkgConfig::XXHASH)
