ropewalk_test(server_access CORE SOURCES access_test.cc DEPS ropewalk_server_registry)
