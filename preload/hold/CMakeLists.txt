add_library(mpiwhy-watch SHARED
  alternate_stack.cpp apptainer.cpp call_hooks.cpp exec_hooks.cpp exit_hooks.cpp kept_variables.cpp
  kill_hooks.cpp libraries.cpp library_files.cpp monitor_client.cpp output_hooks.cpp signals.cpp
  ../common/loaded_modules.cpp
  ../arch/${CMAKE_SYSTEM_PROCESSOR}/call_stubs.cpp ../arch/${CMAKE_SYSTEM_PROCESSOR}/signal_entry.cpp)
mpiwhy_preload_library(mpiwhy-watch)

# It loads into a container before anything is known of the libc there, so it uses none.
add_library(mpiwhy-audit SHARED audit_library.cpp audit_strings.cpp)
mpiwhy_preload_library(mpiwhy-audit)
target_compile_options(mpiwhy-audit PRIVATE -fno-stack-protector)
set_source_files_properties(audit_strings.cpp PROPERTIES COMPILE_OPTIONS -fno-builtin)
target_link_options(mpiwhy-audit PRIVATE -nostdlib)
add_dependencies(mpiwhy-watch mpiwhy-audit)

# musl has none of the functions that _FORTIFY_SOURCE calls, which some compilers set by default.
foreach(target mpiwhy-watch mpiwhy-audit)
  target_compile_options(${target} PRIVATE -Wp,-U_FORTIFY_SOURCE)
endforeach()
