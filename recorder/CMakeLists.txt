# The ledger also serves the engine, which applies it to the calls that a debugger has watched.
add_library(mpiwhy_ledger STATIC ledger.cpp)
target_include_directories(mpiwhy_ledger PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(mpiwhy_ledger PUBLIC mpiwhy_settings)

# It lives in other people's processes: it needs libc alone, and exports only its hooks.
add_library(mpiwhy-recorder SHARED
  cuda_hooks.cpp cuda_recording.cpp devices.cpp ledger.cpp loaded_modules.cpp look_up.cpp
  mpi_hooks.cpp mpi_recording.cpp)
target_include_directories(mpiwhy-recorder PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(mpiwhy-recorder PRIVATE mpiwhy_warnings ${CMAKE_DL_LIBS})
target_compile_options(mpiwhy-recorder PRIVATE
  -O2 -fno-tree-vectorize -fno-exceptions -fno-rtti -fasynchronous-unwind-tables -ftls-model=initial-exec
  -U_GLIBCXX_ASSERTIONS)
target_link_options(mpiwhy-recorder PRIVATE
  -static-libgcc LINKER:--as-needed,-Bsymbolic,-z,now,-z,defs,-z,nodelete,--exclude-libs,ALL)
set_target_properties(mpiwhy-recorder PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
install(TARGETS mpiwhy-recorder DESTINATION lib)
