# Run at install time: copies the libraries that the programs load from `private` into lib/mpiwhy.
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs} DIRECTORIES ${private}
  RESOLVED_DEPENDENCIES_VAR libraries UNRESOLVED_DEPENDENCIES_VAR unresolved)
foreach(library IN LISTS libraries)
  cmake_path(IS_PREFIX private ${library} NORMALIZE is_private)
  if(is_private)
    file(INSTALL ${library} DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/mpiwhy FOLLOW_SYMLINK_CHAIN)
  endif()
endforeach()
