ropewalk_test(models SOURCES load_test.cc DEPS ropewalk_models ropewalk_test_support)
ropewalk_test(folders SOURCES hf_folder_test.cc DEPS ropewalk_models)

add_executable(dump_logits dump_logits.cc)
target_link_libraries(dump_logits PRIVATE ropewalk_engine)
