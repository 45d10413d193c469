find_package(GTest CONFIG REQUIRED)
include(GoogleTest)
add_custom_target(runtime_tests)
add_custom_target(core_tests)

foreach(folder
    support base kernels simt cuda runtime/formats runtime/text runtime/text/jinja
    runtime/text/grammar runtime/tensor runtime/tensor/heavy runtime/graph runtime/models
    runtime/engine client client/tensor server server/generation server/http fuzz)
  add_subdirectory(${folder})
endforeach()
