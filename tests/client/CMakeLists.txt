ropewalk_test(client LABEL client
  SOURCES bench_test.cc client_test.cc embeddings_test.cc
  DEPS ropewalk_client_commands)
