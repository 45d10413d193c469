ropewalk_test(http_json CORE SOURCES json_test.cc DEPS ropewalk_server_http ropewalk_server_rest)
