# The samples of this folder that have variants are listed in the folder above.
include_directories(..)
mpiwhy_mpi_samples(mpi_job.c)
mpiwhy_sample_programs(
  foreign_block.c healthy.c huge_block.c late_damage.c stale_block.c tls_reuse.c)
mpiwhy_sample_library(tls_plugin libraries/tls_plugin.c)
mpiwhy_sample_library(segments libraries/segment_malloc.c)
target_link_options(${prefix}segments PRIVATE -s)

find_library(JEMALLOC_ARCHIVE libjemalloc_pic.a)
if(JEMALLOC_ARCHIVE)
  mpiwhy_sample_library(vendor_plugin libraries/plugin.c)
  target_link_libraries(${prefix}vendor_plugin PRIVATE ${JEMALLOC_ARCHIVE} m)
  target_compile_options(${prefix}vendor_plugin PRIVATE -fno-builtin)
  target_link_options(${prefix}vendor_plugin PRIVATE
    -s LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libraries/plugin.map)
endif()
find_library(TCMALLOC_ARCHIVE libtcmalloc_minimal.a)
if(TCMALLOC_ARCHIVE)
  mpiwhy_sample_program(deepbind_with_tcmalloc deepbind.c)
  target_link_libraries(${prefix}deepbind_with_tcmalloc PRIVATE ${TCMALLOC_ARCHIVE} stdc++ m)
  target_link_options(${prefix}deepbind_with_tcmalloc PRIVATE -s LINKER:--undefined=tc_malloc)
endif()
