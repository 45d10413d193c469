ropewalk_library(server_http
  SOURCES http_server.cc status_routes.cc
  DEPS ropewalk_server_core Boost::headers)
