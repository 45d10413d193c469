ropewalk_library(fuzz_support SOURCES target.cc DEPS ropewalk_base)
target_compile_definitions(ropewalk_fuzz_support PUBLIC ROPEWALK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
ropewalk_library(fuzz_model_checks
  SOURCES model_checks.cc
  DEPS ropewalk_fuzz_support ropewalk_models ropewalk_tokenizer)

# fuzz_target(NAME FUNCTION DEPS...) adds NAME_target.cc to the seeded pass and, in a build that is
# instrumented for libFuzzer, makes the program NAME_fuzzer.
add_custom_target(fuzzers)
function(fuzz_target name function)
  ropewalk_library(fuzz_${name} SOURCES ${name}_target.cc DEPS ropewalk_fuzz_support ${ARGN})
  target_link_libraries(fuzz_test PRIVATE ropewalk_fuzz_${name})
  if(ROPEWALK_SANITIZE MATCHES fuzzer-no-link)
    add_executable(${name}_fuzzer libfuzzer.cc)
    target_compile_definitions(${name}_fuzzer PRIVATE ROPEWALK_FUZZ_TARGET=${function})
    target_link_libraries(${name}_fuzzer PRIVATE ropewalk_fuzz_${name} -fsanitize=fuzzer)
    add_dependencies(fuzzers ${name}_fuzzer)
  endif()
endfunction()

ropewalk_test(fuzz CORE SOURCES fuzz_test.cc DEPS ropewalk_base LABEL fuzz)
fuzz_target(gguf GgufTarget ropewalk_fuzz_model_checks)
fuzz_target(safetensors SafetensorsTarget ropewalk_fuzz_model_checks)
fuzz_target(tokenizer TokenizerTarget ropewalk_fuzz_model_checks)
fuzz_target(template TemplateTarget ropewalk_chat ropewalk_tokenizer)
fuzz_target(request RequestTarget ropewalk_kserve_messages ropewalk_server_anthropic
  ropewalk_server_grpc ropewalk_server_openai)
fuzz_target(module ModuleTarget ropewalk_server_tensor_calls nlohmann_json::nlohmann_json)
fuzz_target(http HttpTarget ropewalk_server_rest)
fuzz_target(grpc GrpcTarget ropewalk_proto_tensor ropewalk_server_grpc)
fuzz_target(embedding EmbeddingTarget ropewalk_fuzz_model_checks ropewalk_server_grpc
  ropewalk_server_openai)
fuzz_target(settings SettingsTarget ropewalk_server_cli)

# So that the ordinary build compiles and lints it too.
ropewalk_library(fuzz_entry_points SOURCES libfuzzer.cc DEPS ropewalk_fuzz_support)
target_compile_definitions(ropewalk_fuzz_entry_points PRIVATE ROPEWALK_FUZZ_TARGET=GgufTarget)
