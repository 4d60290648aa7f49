# Builds Zydis from its release, where the system has none. On a machine without a network, name the
# unpacked releases in FETCHCONTENT_SOURCE_DIR_ZYDIS and FETCHCONTENT_SOURCE_DIR_ZYCORE.

include(FetchContent)
if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW)
endif()

# Debian keeps each release's archive unchanged, also after it has moved on.
function(mpiwhy_fetch name path sha256)
  FetchContent_Declare(${name} SOURCE_SUBDIR not-its-own-build URL_HASH SHA256=${sha256}
    URL http://deb.debian.org/debian/pool/main/${path} http://archive.debian.org/debian/pool/main/${path})
endfunction()
mpiwhy_fetch(zydis z/zydis/zydis_4.1.1.orig.tar.gz
  dcc31180a31e7f568d79d55f8181bd961981559a5666bf6fac43a69ad8b406bf)
mpiwhy_fetch(zycore z/zycore-c/zycore-c_1.5.2.orig.tar.gz
  828f2e2e502c4a339c53162b865afd13de80fdfa068a9ba18032e743243027ea)
FetchContent_MakeAvailable(zydis zycore)

# Decoding needs only Zycore's headers.
file(GLOB zydis_sources ${zydis_SOURCE_DIR}/src/*.c)
add_library(mpiwhy_zydis STATIC ${zydis_sources})
target_include_directories(mpiwhy_zydis SYSTEM
  PUBLIC ${zydis_SOURCE_DIR}/include ${zycore_SOURCE_DIR}/include PRIVATE ${zydis_SOURCE_DIR}/src)
target_compile_definitions(mpiwhy_zydis PUBLIC ZYDIS_STATIC_BUILD ZYCORE_STATIC_BUILD)
add_library(deps::Zydis ALIAS mpiwhy_zydis)
