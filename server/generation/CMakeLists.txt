target_sources(ropewalk_server_core PRIVATE
  choice_decoder.cc event_stream.cc prompt.cc request_plan.cc)
