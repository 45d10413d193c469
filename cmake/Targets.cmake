# ropewalk_library(NAME SOURCES ... DEPS ...) makes the static library ropewalk_NAME.
function(ropewalk_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPS" ${ARGN})
  add_library(ropewalk_${name} STATIC ${ARG_SOURCES})
  target_include_directories(ropewalk_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(ropewalk_${name} PUBLIC ${ARG_DEPS})
endfunction()

# ropewalk_test(NAME [CORE] SOURCES ... DEPS ... LABEL ...) makes the GoogleTest program NAME_test.
# The label "runtime" marks tests that link no gRPC, and so can run under ThreadSanitizer.
# CI also runs the CORE ones under AddressSanitizer and UndefinedBehaviorSanitizer.
function(ropewalk_test name)
  cmake_parse_arguments(ARG CORE "LABEL" "SOURCES;DEPS" ${ARGN})
  if(NOT ARG_LABEL)
    set(ARG_LABEL runtime)
  endif()
  add_executable(${name}_test ${ARG_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${ARG_DEPS} GTest::gmock GTest::gtest_main)
  target_compile_definitions(${name}_test PRIVATE ROPEWALK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_compile_options(${name}_test PRIVATE -O1 $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  if(ARG_LABEL STREQUAL runtime)
    add_dependencies(runtime_tests ${name}_test)
  endif()
  if(ARG_CORE)
    add_dependencies(core_tests ${name}_test)
    string(APPEND ARG_LABEL -core)  # discovery takes one label, and ctest matches parts of it
  endif()
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       TEST_PREFIX ${name}.
                       PROPERTIES LABELS ${ARG_LABEL} TIMEOUT 600)
endfunction()
