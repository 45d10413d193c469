ropewalk_test(answer CORE SOURCES answer_test.cc styles_test.cc DEPS ropewalk_server_core)
