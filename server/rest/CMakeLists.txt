ropewalk_library(server_rest
  SOURCES api_call.cc block_writer.cc generation_api.cc json_text.cc request_fields.cc
          status_routes.cc tool_set.cc
  DEPS ropewalk_server_api ropewalk_server_http)
