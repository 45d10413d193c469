ropewalk_test(server_api CORE
  SOURCES answer_test.cc dispatcher_test.cc styles_test.cc
  DEPS ropewalk_server_api)
