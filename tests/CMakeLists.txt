find_package(GTest CONFIG REQUIRED)
include(GoogleTest)
add_custom_target(runtime_tests)
add_custom_target(core_tests)

foreach(folder
    support base kernels simt cuda runtime/formats runtime/quantize runtime/nn runtime/hub
    runtime/text/tokenizer runtime/text/jinja
    runtime/text/grammar runtime/tensor  runtime/tensor/graph runtime/models
    runtime/engine client client/tensor server/access server/api server/rest fuzz
    runtime/text/chat
    server/cli
    server/registry)
  add_subdirectory(${folder})
endforeach()

# Until these name OpenCheckpoint's header and library themselves.
foreach(target text_test tokenizer_driver mask_bench)
  target_link_libraries(${target} PRIVATE ropewalk_models)
  target_compile_options(${target} PRIVATE -include runtime/models/open.h)
endforeach()
