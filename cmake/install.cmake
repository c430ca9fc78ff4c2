# The installed tree can be moved, and needs only the system's C library.
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_MESSAGE NEVER)
set(programs orrery orreryd orrery-gnn-worker)
set(archives client rpc wire proto os base)
set(system_libraries [[^(ld-linux|ld64|lib(c|m|mvec|dl|rt|pthread|resolv|util)[.]so)]])
set(headers include/orrery-client)

# An earlier release had other libraries and pages.
install(CODE [[
  set(tree "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")
  cmake_path(ABSOLUTE_PATH tree)
  file(REMOVE_RECURSE "${tree}/lib/orrery" "${tree}/include/orrery-client")
  foreach(folder docs licenses proto examples deploy client)
    file(REMOVE_RECURSE "${tree}/share/orrery/${folder}")
  endforeach()
]])

set_target_properties(${programs} PROPERTIES INSTALL_RPATH $ORIGIN/../lib/orrery INSTALL_REMOVE_ENVIRONMENT_RPATH ON)
install(CODE "cmake_policy(SET CMP0207 NEW)")  # Or it warns of each library whose search path ends in a slash.
install(TARGETS ${programs} RUNTIME_DEPENDENCY_SET loaded RUNTIME DESTINATION bin)
install(RUNTIME_DEPENDENCY_SET loaded PRE_EXCLUDE_REGEXES ${system_libraries} DIRECTORIES ${ORRERY_ENVIRONMENT}/lib
  LIBRARY DESTINATION lib/orrery)

install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE DESTINATION share/orrery)
install(DIRECTORY docs examples deploy DESTINATION share/orrery USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
install(DIRECTORY proto/orrery/v1 DESTINATION share/orrery/proto/orrery)
install(DIRECTORY client/python DESTINATION share/orrery/client
  REGEX "/python/(build|src/orrery/v1)$|egg-info$|__pycache__$" EXCLUDE)

# The C++ client. Generated messages work only with the protobuf that generated them, so its headers come along.
install(TARGETS ${archives} ARCHIVE DESTINATION lib/orrery)
install(FILES client/client.h client/local_files.h DESTINATION ${headers}/client)
install(FILES base/status.h DESTINATION ${headers}/base)
install(FILES base/os/credentials.h base/os/file.h DESTINATION ${headers}/base/os)
install(FILES base/wire/messages.h DESTINATION ${headers}/base/wire)
install(DIRECTORY ${PROJECT_BINARY_DIR}/proto/orrery/v1 DESTINATION ${headers}/orrery
  FILES_MATCHING PATTERN *.pb.h PATTERN *.grpc.pb.h EXCLUDE)
install(DIRECTORY ${ORRERY_ENVIRONMENT}/include/absl DESTINATION ${headers})
install(DIRECTORY ${ORRERY_ENVIRONMENT}/include/google/protobuf DESTINATION ${headers}/google PATTERN compiler EXCLUDE)
file(GLOB utf8_headers ${ORRERY_ENVIRONMENT}/include/utf8_*.h)
install(FILES ${utf8_headers} DESTINATION ${headers})
write_basic_package_version_file(OrreryConfigVersion.cmake COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(FILES ${PROJECT_BINARY_DIR}/OrreryConfigVersion.cmake DESTINATION lib/cmake/Orrery)

configure_file(cmake/finish_install.cmake.in finish_install.cmake @ONLY)
install(SCRIPT ${PROJECT_BINARY_DIR}/finish_install.cmake)
