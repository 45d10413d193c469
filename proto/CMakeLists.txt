# ropewalk_proto_library(NAME ROOT [MESSAGES_ONLY] FILES...) compiles .proto files, named relative
# to ROOT, with or without the clients' stubs.
function(ropewalk_proto_library name root)
  set(out ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${out})
  cmake_parse_arguments(ARG MESSAGES_ONLY "" "" ${ARGN})
  foreach(file ${ARG_UNPARSED_ARGUMENTS})
    string(REGEX REPLACE "\\.proto$" "" stem ${out}/${file})
    add_custom_command(
      OUTPUT ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h
      COMMAND protobuf::protoc -I${root} --cpp_out=${out} --grpc_out=${out}
              --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${root}/${file}
      DEPENDS ${root}/${file})
    list(APPEND sources ${stem}.pb.cc)
    if(NOT ARG_MESSAGES_ONLY)
      list(APPEND sources ${stem}.grpc.pb.cc)
    endif()
  endforeach()
  ropewalk_library(${name} SOURCES ${sources} DEPS gRPC::grpc++ protobuf::libprotobuf)
  target_include_directories(ropewalk_${name} SYSTEM PUBLIC ${out})
  target_compile_options(ropewalk_${name} PRIVATE -w)
  set_target_properties(ropewalk_${name} PROPERTIES UNITY_BUILD OFF)
endfunction()

# ropewalk/v1/NAME.proto becomes ropewalk_proto_NAME, which links the files that it imports.
file(GLOB api_files CONFIGURE_DEPENDS ropewalk/v1/*.proto)
foreach(file ${api_files})
  cmake_path(GET file STEM name)
  ropewalk_proto_library(proto_${name} ${CMAKE_CURRENT_SOURCE_DIR} ropewalk/v1/${name}.proto)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(STRINGS ${file} imports REGEX "^import \"ropewalk/v1/")
  list(TRANSFORM imports REPLACE ".*/([a-z_]+)\\.proto.*" "ropewalk_proto_\\1")
  target_link_libraries(ropewalk_proto_${name} PUBLIC ${imports})
endforeach()

add_library(ropewalk_proto INTERFACE)
target_link_libraries(ropewalk_proto INTERFACE ropewalk_proto_generation ropewalk_proto_model)
