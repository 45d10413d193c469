ropewalk_test(graph SOURCES passes_test.cc DEPS ropewalk_graph)
