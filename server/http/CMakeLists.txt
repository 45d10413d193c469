ropewalk_library(server_http
  SOURCES anthropic_messages.cc api_call.cc block_writer.cc completion_writer.cc connection.cc
          embedding_routes.cc generation_api.cc http_codec.cc http_port.cc json_text.cc
          openai_chat.cc openai_completions.cc openai_input.cc openai_responses.cc request_fields.cc
          status_routes.cc tool_set.cc
  DEPS ropewalk_server_embedding ropewalk_server_net)
