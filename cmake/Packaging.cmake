# What `cmake --install` and the `package` target give: the program, and the C++ client as the
# CMake package `ropewalk`.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The client's static libraries as one shared library, which hides what they depend on.
add_library(ropewalk_client_shared SHARED)
get_directory_property(api_libraries DIRECTORY proto BUILDSYSTEM_TARGETS)
get_directory_property(tensor_libraries DIRECTORY client/cpp/tensor BUILDSYSTEM_TARGETS)
foreach(library ropewalk_base ropewalk_client ${api_libraries} ${tensor_libraries})
  get_target_property(type ${library} TYPE)
  if(type STREQUAL STATIC_LIBRARY)
    target_sources(ropewalk_client_shared PRIVATE $<TARGET_OBJECTS:${library}>)
    target_link_libraries(ropewalk_client_shared PRIVATE ${library})
  endif()
endforeach()
target_link_libraries(ropewalk_client_shared
  INTERFACE absl::statusor fmt::fmt protobuf::libprotobuf)
target_compile_features(ropewalk_client_shared INTERFACE cxx_std_20)
set_target_properties(ropewalk_client_shared PROPERTIES
  OUTPUT_NAME ropewalk_client EXPORT_NAME client LINKER_LANGUAGE CXX
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# So that `make build` leaves everything that is installed.
add_dependencies(ropewalk ropewalk_client_shared)
if(TARGET ropewalk_rope)
  add_dependencies(ropewalk ropewalk_rope)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ropewalk)
install(TARGETS ropewalk_client_shared EXPORT ropewalk
        LIBRARY COMPONENT client INCLUDES DESTINATION include)
install(EXPORT ropewalk NAMESPACE ropewalk:: FILE ropewalk-targets.cmake
        DESTINATION ${package_folder} COMPONENT client)
write_basic_package_version_file(ropewalk-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/package/ropewalk-config.cmake
              ${PROJECT_BINARY_DIR}/ropewalk-config-version.cmake
        DESTINATION ${package_folder} COMPONENT client)
install(CODE "set(source \"${PROJECT_SOURCE_DIR}\")
              set(build \"${PROJECT_BINARY_DIR}\")
              include(\"${PROJECT_SOURCE_DIR}/cmake/package/InstallHeaders.cmake\")"
        COMPONENT client)

install(DIRECTORY proto/ropewalk DESTINATION share/ropewalk/proto)
install(FILES LICENSE DESTINATION share/doc/ropewalk RENAME copyright)
install(FILES deploy/ropewalk.service DESTINATION lib/systemd/system)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_CONTACT "The Ropewalk authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Inference server for quantized language models")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# CMake calls the default component Unspecified.
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_NAME ropewalk)
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_SECTION net)
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_UNSPECIFIED_DESCRIPTION "The server and its command-line client.")
set(CPACK_DEBIAN_CLIENT_PACKAGE_NAME libropewalk-dev)
set(CPACK_DEBIAN_CLIENT_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_CLIENT_PACKAGE_DEPENDS "libabsl-dev, libfmt-dev, libprotobuf-dev")
set(CPACK_DEBIAN_CLIENT_DESCRIPTION "The C++ client library, its headers and its CMake package.")
include(CPack)
