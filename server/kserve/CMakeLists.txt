# Not under proto/, since the names are the protocol's and break our own API's rules.
ropewalk_proto_library(kserve_proto ${PROJECT_SOURCE_DIR} MESSAGES_ONLY server/kserve/inference.proto)

ropewalk_library(kserve_messages
  SOURCES tensors.cc text_model.cc
  DEPS ropewalk_kserve_proto ropewalk_server_api)

ropewalk_library(kserve
  SOURCES inference.cc kserve_service.cc module_model.cc
  DEPS ropewalk_kserve_messages ropewalk_server_grpc ropewalk_server_tensor)
