# Installs the library, its header, a pkg-config file and a CMake package. The tree can be moved.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/rowfeed)
install(TARGETS rowfeed EXPORT rowfeed)
install(FILES include/rowfeed.h include/rowfeed_adapters.h include/rowfeed_functions.h TYPE INCLUDE)
install(EXPORT rowfeed NAMESPACE rowfeed:: FILE rowfeed-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(rowfeed-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/rowfeed-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH headers_from_libdir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/rowfeed.pc.in rowfeed.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/rowfeed.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
