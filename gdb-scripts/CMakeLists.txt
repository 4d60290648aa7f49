foreach(file mpiwhy.py mpiwhy_debuggee.py mpiwhy_ranks.py mpiwhy_watch.py
             ../src/arch/${CMAKE_SYSTEM_PROCESSOR}/mpiwhy_registers.py)
  cmake_path(GET file FILENAME name)
  configure_file(${file} ${PROJECT_BINARY_DIR}/share/mpiwhy/gdb/${name} COPYONLY)
  install(FILES ${file} DESTINATION share/mpiwhy/gdb)
endforeach()
