ropewalk_test(http_json SOURCES json_test.cc DEPS ropewalk_server_http)
