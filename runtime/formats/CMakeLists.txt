ropewalk_library(formats
  SOURCES
    checkpoint.cc describe.cc file.cc json_file.cc metadata.cc progress.cc tensor_file.cc
    gguf_header.cc gguf_reader.cc gguf_writer.cc
    hf_architectures.cc hf_bert.cc hf_builder.cc hf_checkpoint.cc hf_config.cc hf_gemma.cc
    hf_gpt_oss.cc hf_qwen35.cc hf_rearranged.cc hf_rope.cc hf_sampling.cc hf_sentence_files.cc
    safetensors.cc
    decode.cc encode.cc importance.cc quant_mix.cc quantize.cc quantize_cache.cc
  DEPS ropewalk_dtype nlohmann_json::nlohmann_json PkgConfig::XXHASH)
set_source_files_properties(decode.cc encode.cc PROPERTIES COMPILE_OPTIONS -O3)

ropewalk_library(hub
  SOURCES http.cc hub.cc hub_cache.cc hub_client.cc hub_environment.cc hub_files.cc outline.cc
  DEPS ropewalk_formats absl::strings CURL::libcurl OpenSSL::Crypto)
