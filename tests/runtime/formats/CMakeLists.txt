ropewalk_test(formats
  SOURCES gguf_test.cc hf_folder_test.cc hub_test.cc quantize_test.cc
  DEPS ropewalk_hub)
