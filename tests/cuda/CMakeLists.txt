# Tests of the CUDA backend that run both under the SIMT executor and on a GPU.
add_library(cuda_suite OBJECT
  cuda_backends.cc dense_product_test.cc heavy_kernels_test.cc model_test.cc rope_abi_test.cc)
target_link_libraries(cuda_suite PUBLIC ropewalk_test_support GTest::gtest)
target_compile_options(cuda_suite PRIVATE -O1)

add_library(heavy_scenarios OBJECT ../runtime/tensor/heavy/scenarios.cc)
target_link_libraries(heavy_scenarios PUBLIC ropewalk_heavy_kernels GTest::gtest)
target_compile_options(heavy_scenarios PRIVATE -O1)

ropewalk_test(simt
  SOURCES ../simt/executor_test.cc ../simt/fragments_test.cc ../simt/step_test.cc second_device.cc
          ${PROJECT_SOURCE_DIR}/bench/gpu_report.cc
  DEPS conformance_suite cuda_suite heavy_scenarios ropewalk_simt_tensor LABEL simt)

if(NOT ROPEWALK_HAS_CUDA)
  add_test(NAME gpu_check COMMAND sh -c "echo 'skipped: this build does not use nvcc'; exit 77")
  set_tests_properties(gpu_check PROPERTIES SKIP_RETURN_CODE 77)
  return()
endif()

add_executable(rope_c_program rope_c_program.c)
target_include_directories(rope_c_program PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(rope_c_program PRIVATE ropewalk_rope)
add_test(NAME rope_c_program COMMAND rope_c_program)

# gpu_check is copied to machines that have only CUDA, so it names static archives in place of the
# shared libraries that our own libraries would bring along.
add_executable(gpu_check gpu_check.cc standalone.cc ${PROJECT_SOURCE_DIR}/bench/gpu_report.cc
  $<TARGET_OBJECTS:conformance_suite> $<TARGET_OBJECTS:cuda_suite> $<TARGET_OBJECTS:heavy_scenarios>
  $<TARGET_OBJECTS:ropewalk_rope_kernels>
  # From an archive, the linker would take these two for some std::string function, and spdlog too.
  "$<FILTER:$<TARGET_OBJECTS:ropewalk_base>,EXCLUDE,/(log|command_line)[.]cc>")
target_include_directories(gpu_check PRIVATE ${PROJECT_SOURCE_DIR})
cmake_path(GET absl_DIR PARENT_PATH cmake_folder)
file(GLOB archives ${cmake_folder}/../libabsl_*.a ${cmake_folder}/../libxxhash.a
                   ${cmake_folder}/../libcrypto.a)
foreach(library test_support engine devices cuda_tensor heavy_kernels cuda_backend cpu
                kv models nn formats dtype)
  list(APPEND archives $<TARGET_FILE:ropewalk_${library}>)
  add_dependencies(gpu_check ropewalk_${library})
endforeach()
target_link_libraries(gpu_check PRIVATE
  -Wl,--start-group ${archives} -Wl,--end-group GTest::gtest CUDA::cudart_static)
target_link_options(gpu_check PRIVATE -static-libstdc++ -static-libgcc)
add_test(NAME gpu_check COMMAND gpu_check --no-report)
set_tests_properties(gpu_check PROPERTIES SKIP_RETURN_CODE 77)
