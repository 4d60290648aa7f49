foreach(file mpiwhy.py mpiwhy_debuggee.py mpiwhy_ranks.py mpiwhy_watch.py)
  configure_file(${file} ${PROJECT_BINARY_DIR}/share/mpiwhy/gdb/${file} COPYONLY)
  install(FILES ${file} DESTINATION share/mpiwhy/gdb)
endforeach()
