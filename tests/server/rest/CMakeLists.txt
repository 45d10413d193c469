ropewalk_test(server_rest CORE SOURCES json_test.cc DEPS ropewalk_server_rest)
