ropewalk_library(server_net SOURCES port.cc DEPS ropewalk_server_registry Boost::headers)
