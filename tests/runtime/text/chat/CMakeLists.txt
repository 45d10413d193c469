ropewalk_test(chat CORE SOURCES chat_template_test.cc DEPS ropewalk_chat)
