ropewalk_library(server_http
  SOURCES
    connection.cc request_reader.cc
    http_port.cc origins.cc status_routes.cc api_call.cc api_error.cc json.cc json_text.cc
    generation_routes.cc model_routes.cc embedding_routes.cc request_fields.cc tool_set.cc
    completion_writer.cc openai_chat.cc openai_completions.cc
    block_writer.cc openai_responses.cc responses_input.cc anthropic_messages.cc
  DEPS ropewalk_server_embedding ropewalk_server_net nlohmann_json::nlohmann_json)
