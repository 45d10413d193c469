ropewalk_test(server_cli CORE SOURCES settings_test.cc DEPS ropewalk_server_cli)
