# Tests of the CUDA backend that run both under the SIMT executor and on a GPU.
add_library(cuda_suite OBJECT
  cuda_backends.cc large_memory_test.cc model_test.cc rope_abi_test.cc tensor_kernels_test.cc)
target_link_libraries(cuda_suite PUBLIC ropewalk_test_support GTest::gtest)
target_compile_options(cuda_suite PRIVATE -O1)

ropewalk_test(simt
  SOURCES ../simt/check_test.cc ../simt/executor_test.cc ../simt/fragments_test.cc
          ../simt/full_card_test.cc ../simt/launches_test.cc ../simt/step_test.cc second_device.cc
  DEPS conformance_suite cuda_suite ropewalk_simt LABEL simt)

if(NOT ROPEWALK_HAS_CUDA)
  add_test(NAME gpu_test COMMAND sh -c "echo 'skipped: this build does not use nvcc'; exit 77")
  set_tests_properties(gpu_test PROPERTIES SKIP_RETURN_CODE 77)
  return()
endif()

add_executable(rope_c_program rope_c_program.c)
target_include_directories(rope_c_program PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(rope_c_program PRIVATE ropewalk_rope)
add_test(NAME rope_c_program COMMAND rope_c_program)

add_executable(gpu_test gpu_main.cc $<TARGET_OBJECTS:ropewalk_rope_kernels>)
target_link_libraries(gpu_test PRIVATE conformance_suite cuda_suite ropewalk_cuda_backend)
add_test(NAME gpu_test COMMAND gpu_test)
set_tests_properties(gpu_test PROPERTIES SKIP_RETURN_CODE 77)
