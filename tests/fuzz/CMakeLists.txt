# Every build with tests compiles these, so that they do not rot. Only the fuzz preset links them.
add_library(mpiwhy_fuzz OBJECT entry.cpp memory.cpp targets.cpp)
target_link_libraries(mpiwhy_fuzz PUBLIC mpiwhy_cli)
if(MPIWHY_FUZZ)
  add_executable(mpiwhy-fuzz)
  target_link_libraries(mpiwhy-fuzz PRIVATE mpiwhy_fuzz)
  target_link_options(mpiwhy-fuzz PRIVATE -fsanitize=fuzzer)
  set_target_properties(mpiwhy-fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()
