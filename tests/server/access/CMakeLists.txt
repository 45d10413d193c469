ropewalk_test(server_core CORE SOURCES access_test.cc DEPS ropewalk_server_registry)
