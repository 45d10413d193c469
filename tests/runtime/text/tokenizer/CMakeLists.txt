add_executable(tokenizer_driver tokenizer_driver.cc)
target_link_libraries(tokenizer_driver PRIVATE ropewalk_models ropewalk_tokenizer)
target_compile_options(tokenizer_driver PRIVATE -O1)

ropewalk_test(tokenizer CORE
  SOURCES text_stream_test.cc tokenizer_test.cc
  DEPS ropewalk_models ropewalk_tokenizer)
