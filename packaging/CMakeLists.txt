# The manual page and the completion, which the build tree has too, the module file, and the Debian package.

configure_file(mpiwhy.1 ${PROJECT_BINARY_DIR}/share/man/man1/mpiwhy.1 @ONLY)
configure_file(completion.sh ${PROJECT_BINARY_DIR}/share/bash-completion/completions/mpiwhy COPYONLY)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/man ${PROJECT_BINARY_DIR}/share/bash-completion DESTINATION share)
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION share/doc/mpiwhy)
install(FILES ${PROJECT_SOURCE_DIR}/samples/README.md DESTINATION share/doc/mpiwhy/samples)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/mpiwhy)

configure_file(modulefile.tcl modulefile @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/modulefile DESTINATION share/modulefiles/mpiwhy RENAME ${PROJECT_VERSION})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The mpiwhy maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# It is loaded when it is needed, so no file shows that.
file(STRINGS ${MPIWHY_capstone_INCLUDE_DIR}/capstone/capstone.h capstone_major REGEX "define CS_API_MAJOR")
string(REGEX MATCH "[0-9]+" capstone_major "${capstone_major}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS libcapstone${capstone_major})
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "gdb, lldb-19, libdebuginfod1")
include(CPack)
