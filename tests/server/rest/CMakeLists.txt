ropewalk_test(server_rest CORE SOURCES json_text_test.cc DEPS ropewalk_server_rest)
