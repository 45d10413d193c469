ropewalk_library(server_openai
  SOURCES chat.cc completion_writer.cc completions.cc embedding_routes.cc input.cc responses.cc
  DEPS ropewalk_server_rest)
