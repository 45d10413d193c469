ropewalk_library(server_api
  SOURCES answer_constraint.cc call_record.cc choice_decoder.cc dispatcher.cc embedding_job.cc
          embedding_plan.cc event_stream.cc generation_request.cc prompt.cc request_plan.cc
          verification.cc
  DEPS ropewalk_server_registry)
