ropewalk_test(text_chat CORE SOURCES chat_template_test.cc DEPS ropewalk_chat)
