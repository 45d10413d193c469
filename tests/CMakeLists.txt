find_package(GTest CONFIG REQUIRED)
include(GoogleTest)
add_custom_target(runtime_tests)
add_custom_target(core_tests)

foreach(folder
    support base kernels simt cuda runtime/formats runtime/quantize runtime/nn runtime/models
    runtime/hub runtime/engine runtime/text/tokenizer runtime/text/jinja runtime/text/grammar
    runtime/text/chat runtime/tensor runtime/tensor/graph client client/tensor server/access
    server/registry server/api server/rest server/cli fuzz)
  add_subdirectory(${folder})
endforeach()
