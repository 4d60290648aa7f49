# The libraries that the engine needs. scripts/packages.sh names their Debian packages.

find_package(Threads REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(CLI11 2 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

# Defines the target deps::NAME for a library that comes without a CMake package.
function(mpiwhy_find_library name header package)
  find_path(MPIWHY_${name}_INCLUDE_DIR ${header})
  find_library(MPIWHY_${name}_LIBRARY ${name})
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
mpiwhy_find_library(Zydis Zydis/Decoder.h libzydis-dev)
mpiwhy_find_library(seccomp seccomp.h libseccomp-dev)
mpiwhy_find_library(iberty libiberty/demangle.h libiberty-dev)
