ropewalk_library(server_http SOURCES connection.cc http_codec.cc DEPS ropewalk_server_net)
