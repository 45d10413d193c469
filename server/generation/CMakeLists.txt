target_sources(ropewalk_server_core PRIVATE
  answer_constraint.cc choice_decoder.cc event_stream.cc
  generation_request.cc generation_support.cc prompt.cc request_plan.cc
  sampling_fields.cc)
target_link_libraries(ropewalk_server_core PUBLIC ropewalk_engine ropewalk_tools PkgConfig::XXHASH)
