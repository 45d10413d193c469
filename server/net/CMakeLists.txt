ropewalk_library(server_net SOURCES port.cc DEPS ropewalk_server_core Boost::headers OpenSSL::SSL)
