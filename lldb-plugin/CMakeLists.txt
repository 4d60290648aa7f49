file(GLOB lldb_hints ${CMAKE_SYSROOT}/usr/lib/llvm-*/include)
list(SORT lldb_hints COMPARE NATURAL ORDER DESCENDING)
find_path(MPIWHY_LLDB_INCLUDE_DIR lldb/API/SBDebugger.h HINTS ${lldb_hints})
if(NOT MPIWHY_LLDB_INCLUDE_DIR)
  message(FATAL_ERROR "LLDB's headers were not found. Install liblldb-19-dev, "
                      "or configure with -DMPIWHY_LLDB_PLUGIN=OFF.")
endif()

# It links neither liblldb nor any library of ours. So it uses whichever LLDB loads it, and cannot
# clash with that LLDB's libraries. With -z now, an LLDB that lacks a function refuses it at once.
set(base ${PROJECT_SOURCE_DIR}/src/base)
add_library(mpiwhy-lldb MODULE plugin.cpp debuggee.cpp engine.cpp mapped_core.cpp ranks.cpp watch.cpp
  ${base}/channel.cpp ${base}/child.cpp ${base}/file.cpp ${base}/owner.cpp ${base}/spawn.cpp
  ${base}/text.cpp)
target_include_directories(mpiwhy-lldb SYSTEM PRIVATE ${MPIWHY_LLDB_INCLUDE_DIR})
target_compile_definitions(mpiwhy-lldb PRIVATE MPIWHY_HOST=${CMAKE_SYSTEM_PROCESSOR})
target_link_libraries(mpiwhy-lldb PRIVATE mpiwhy_warnings fmt::fmt-header-only ${CMAKE_DL_LIBS})
target_link_options(mpiwhy-lldb PRIVATE LINKER:-z,now)
set_target_properties(mpiwhy-lldb PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(mpiwhy-lldb mpiwhy)
install(TARGETS mpiwhy-lldb DESTINATION lib)
