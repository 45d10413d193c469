ropewalk_test(hub SOURCES hub_test.cc DEPS ropewalk_hub)
