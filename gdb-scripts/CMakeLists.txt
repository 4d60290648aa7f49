configure_file(mpiwhy.py ${PROJECT_BINARY_DIR}/share/mpiwhy/gdb/mpiwhy.py COPYONLY)
install(FILES mpiwhy.py DESTINATION share/mpiwhy/gdb)
