ropewalk_library(tokenizer
  SOURCES bpe.cc bpe_tables.cc folder_import.cc gguf_conventions.cc gguf_export.cc
          gguf_import.cc normalizer.cc pre_tokenizer.cc text_stream.cc tokenizer.cc
          tokenizer_json.cc tokenizer_spec.cc vocabulary.cc word_piece.cc
  DEPS ropewalk_formats absl::flat_hash_set absl::hash absl::strings
       nlohmann_json::nlohmann_json PkgConfig::PCRE2 PkgConfig::UTF8PROC PkgConfig::XXHASH)
# In a batch, GCC takes a source file for a header.
target_compile_options(ropewalk_tokenizer PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
