ropewalk_test(chat_template CORE
  SOURCES chat_template_test.cc oracle_test.cc
  DEPS ropewalk_chat_template)

add_executable(render_templates render_templates.cc)
target_link_libraries(render_templates PRIVATE ropewalk_chat_template)
