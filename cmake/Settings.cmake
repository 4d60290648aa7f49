# Compiler settings, and the layout of the build tree, which is that of an installed one.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

find_program(MPIWHY_CCACHE ccache)
if(MPIWHY_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_SLOPPINESS=pch_defines,time_macros ${MPIWHY_CCACHE})
endif()

# As on x86-64, so that every host gives the same answers.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(same_as_x86 -fsigned-char)
endif()

# Nearly every file reads these, so they are precompiled. A file with other flags just does without.
set(MPIWHY_COMMON_HEADERS <algorithm> <array> <chrono> <filesystem> <functional> <map> <memory>
    <optional> <set> <span> <string> <unordered_map> <vector> <fmt/core.h>)
set(CMAKE_PCH_WARN_INVALID OFF)

add_library(mpiwhy_warnings INTERFACE)
target_compile_options(mpiwhy_warnings INTERFACE
  ${same_as_x86} -Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${MPIWHY_WERROR}>:-Werror>)
target_include_directories(mpiwhy_warnings INTERFACE ${PROJECT_SOURCE_DIR}/src)

# The plugin and the replica do without the sanitizers: one runs inside LLDB, the other has no libc.
add_library(mpiwhy_settings INTERFACE)
target_link_libraries(mpiwhy_settings INTERFACE mpiwhy_warnings)
if(MPIWHY_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(mpiwhy_settings INTERFACE ${sanitizers} -O1 -g1 -D_GLIBCXX_ASSERTIONS)
  # Some tests preload an allocator, and ASan's shared runtime will not start behind one.
  target_link_options(mpiwhy_settings INTERFACE ${sanitizers}
    "$<$<CXX_COMPILER_ID:GNU>:-static-libasan;-static-libubsan>")
endif()
if(MPIWHY_FUZZ)
  target_compile_options(mpiwhy_settings INTERFACE -fsanitize=fuzzer-no-link)
endif()

# It lives in other people's processes: it needs libc alone, and exports only its hooks.
function(mpiwhy_preload_library target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE mpiwhy_warnings ${CMAKE_DL_LIBS})
  target_compile_options(${target} PRIVATE
    -O2 -fno-tree-vectorize -fno-exceptions -fno-rtti -fasynchronous-unwind-tables -ftls-model=initial-exec
    -U_GLIBCXX_ASSERTIONS)
  target_link_options(${target} PRIVATE
    -static-libgcc LINKER:--as-needed,-Bsymbolic,-z,now,-z,defs,-z,nodelete,--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  install(TARGETS ${target} DESTINATION lib)
endfunction()
