# The ledger also serves the engine, which applies it to the calls that a debugger has watched.
add_library(mpiwhy_ledger STATIC ledger.cpp)
target_include_directories(mpiwhy_ledger PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(mpiwhy_ledger PUBLIC mpiwhy_settings)

add_library(mpiwhy-recorder SHARED
  block_properties.cpp cuda_hooks.cpp cuda_recording.cpp devices.cpp ledger.cpp
  ../common/loaded_modules.cpp look_up.cpp ../arch/${CMAKE_SYSTEM_PROCESSOR}/dlsym_entry.cpp
  mpi_hooks.cpp mpi_recording.cpp unwinder_support.cpp)
mpiwhy_preload_library(mpiwhy-recorder)
