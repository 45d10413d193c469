ropewalk_test(server_core CORE SOURCES access_test.cc dispatcher_test.cc model_registry_test.cc
              DEPS ropewalk_server_core)
ropewalk_test(server_settings CORE SOURCES settings_test.cc DEPS ropewalk_server_settings)
