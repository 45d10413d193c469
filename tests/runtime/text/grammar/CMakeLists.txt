ropewalk_test(grammar CORE SOURCES language_test.cc matcher_test.cc DEPS ropewalk_chat)

add_executable(mask_bench ${PROJECT_SOURCE_DIR}/bench/mask_bench.cc)
target_link_libraries(mask_bench PRIVATE ropewalk_chat ropewalk_models)

add_executable(schema_verdicts schema_verdicts.cc)
target_link_libraries(schema_verdicts PRIVATE ropewalk_chat)
