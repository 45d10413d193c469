ropewalk_library(server_embedding
  SOURCES embedding_job.cc embedding_plan.cc
  DEPS ropewalk_server_core)

# Two of GenerationService's methods.
target_sources(ropewalk_server_rpc PRIVATE embedding_rpc.cc)
target_link_libraries(ropewalk_server_rpc PUBLIC ropewalk_server_embedding)
