# The libraries that the engine needs. scripts/packages.sh names their Debian packages.

find_package(Threads REQUIRED)
find_package(fmt 9 REQUIRED)
# Newer releases have moved fmt::format out of fmt/core.h. With the older ones, the larger header
# would add a third to the time of every file's check.
if(fmt_VERSION VERSION_GREATER_EQUAL 11)
  foreach(target fmt::fmt fmt::fmt-header-only)
    target_compile_options(${target} INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-include fmt/format.h>")
  endforeach()
endif()
find_package(CLI11 2 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_package(simdjson REQUIRED)
find_package(Iconv REQUIRED)

# Defines the target deps::NAME for a library that comes without a CMake package. Further
# arguments are static libraries to prefer.
function(mpiwhy_find_library name header package)
  find_path(MPIWHY_${name}_INCLUDE_DIR ${header})
  if(NOT MPIWHY_PREFER_STATIC)
    set(ARGN "")
  endif()
  find_library(MPIWHY_${name}_LIBRARY NAMES ${ARGN} ${name})
  if(NOT MPIWHY_${name}_INCLUDE_DIR OR NOT MPIWHY_${name}_LIBRARY)
    message(FATAL_ERROR "lib${name} was not found. On Debian, install ${package}.")
  endif()
  add_library(deps::${name} UNKNOWN IMPORTED)
  set_target_properties(deps::${name} PROPERTIES
    IMPORTED_LOCATION ${MPIWHY_${name}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${MPIWHY_${name}_INCLUDE_DIR})
endfunction()

mpiwhy_find_library(elf libelf.h libelf-dev)
mpiwhy_find_library(dw elfutils/libdw.h libdw-dev)
mpiwhy_find_library(seccomp seccomp.h libseccomp-dev)
# It is not linked, but loaded for the first instruction of AArch64.
mpiwhy_find_library(capstone capstone/capstone.h libcapstone-dev)

find_library(MPIWHY_Zydis_LIBRARY Zydis)
if(MPIWHY_Zydis_LIBRARY)
  mpiwhy_find_library(Zydis Zydis/Decoder.h libzydis-dev)
else()
  include(${CMAKE_CURRENT_LIST_DIR}/Zydis.cmake)
endif()

# Some builds of GCC keep it in their own folder, without its headers.
find_library(MPIWHY_iberty_LIBRARY iberty HINTS ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES} REQUIRED)
add_library(deps::iberty UNKNOWN IMPORTED)
set_target_properties(deps::iberty PROPERTIES IMPORTED_LOCATION ${MPIWHY_iberty_LIBRARY})

# For logs and compressed files. Static where that can be had, so that we start quickly: the
# shared libarchive brings libxml2 and ICU with it. libdw loads the last three anyway.
mpiwhy_find_library(re2 re2/re2.h libre2-dev libre2.a)
mpiwhy_find_library(archive archive.h libarchive-dev libarchive.a)
mpiwhy_find_library(zstd zstd.h libzstd-dev libzstd.a)
mpiwhy_find_library(lz4 lz4.h liblz4-dev liblz4.a)
mpiwhy_find_library(z zlib.h zlib1g-dev)
mpiwhy_find_library(lzma lzma.h liblzma-dev)
mpiwhy_find_library(bz2 bzlib.h libbz2-dev)
target_link_libraries(deps::archive INTERFACE deps::zstd deps::lz4 deps::z deps::lzma deps::bz2)
target_link_libraries(deps::re2 INTERFACE Threads::Threads)
# Since 2023, RE2 needs Abseil, and its own package names the parts.
find_package(re2 CONFIG QUIET)
if(TARGET re2::re2)
  target_link_libraries(deps::re2 INTERFACE $<TARGET_PROPERTY:re2::re2,INTERFACE_LINK_LIBRARIES>)
endif()

# The product needs no CUDA toolkit. With one, some samples are also built on the real runtime, and
# the tests check our prototypes against its headers.
find_library(MPIWHY_CUDART_STATIC libcudart_static.a NO_CACHE NO_DEFAULT_PATH PATH_SUFFIXES lib lib64
  PATHS ${MPIWHY_CUDA_TOOLKIT} ${PROJECT_SOURCE_DIR}/build/cuda-toolkit/targets/${CMAKE_SYSTEM_PROCESSOR}-linux
        $ENV{CUDA_HOME} /usr/local/cuda)
if(MPIWHY_CUDART_STATIC)
  cmake_path(GET MPIWHY_CUDART_STATIC PARENT_PATH MPIWHY_CUDA_LIBRARIES)
  cmake_path(GET MPIWHY_CUDA_LIBRARIES PARENT_PATH MPIWHY_CUDA_TOOLKIT)
endif()
