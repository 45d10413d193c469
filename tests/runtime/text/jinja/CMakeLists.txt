ropewalk_test(jinja CORE SOURCES oracle_test.cc DEPS ropewalk_chat)

add_executable(render_templates render_templates.cc)
target_link_libraries(render_templates PRIVATE ropewalk_chat)
