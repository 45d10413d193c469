# Runs at install time, with `source` and `build` set. It installs the client's headers and those
# that they include, all under ropewalk/, so that "base/status.h" cannot clash with a user's own.
cmake_policy(VERSION 3.22)

file(GLOB pending RELATIVE ${source} ${source}/client/cpp/*.h ${source}/client/cpp/tensor/*.h)
list(APPEND pending base/retry_hint.h)
set(done "")
while(pending)
  list(POP_FRONT pending header)
  if(header IN_LIST done)
    continue()
  endif()
  list(APPEND done ${header})

  file(READ ${source}/${header} text)
  string(REGEX MATCHALL "#include \"[^\"]+" included "${text}")
  list(TRANSFORM included REPLACE "#include \"" "")
  list(FILTER included EXCLUDE REGEX "^ropewalk/v1/")
  list(APPEND pending ${included})

  string(REGEX REPLACE "#include \"(client/cpp/|ropewalk/)?" "#include \"ropewalk/" text "${text}")
  string(REGEX REPLACE "^client/cpp/" "" name ${header})
  file(WRITE ${build}/public-headers/${name} "${text}")
  cmake_path(GET name PARENT_PATH folder)
  file(INSTALL ${build}/public-headers/${name}
       DESTINATION ${CMAKE_INSTALL_PREFIX}/include/ropewalk/${folder})
endwhile()

file(INSTALL ${build}/generated/ropewalk DESTINATION ${CMAKE_INSTALL_PREFIX}/include
     FILES_MATCHING PATTERN "*.h")
