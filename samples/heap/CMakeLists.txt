# Misuses of memory. The tests compare source lines, so only tail_call.c is optimized.
include_directories(..)
set(compile_flags -O0 -g -fno-builtin)
mpiwhy_sample_programs(blocks.c objects.cpp interfaces.cpp)
mpiwhy_mpi_samples(buffers.c leaks.c)
set(compile_flags -O2 -g -fno-builtin)
mpiwhy_sample_programs(tail_call.c)

if(MPIWHY_TESTS)
  set(program ${PROJECT_BINARY_DIR}/samples/ghost_cells)
  add_custom_command(OUTPUT ${program} DEPENDS ghost_cells.f90
    COMMAND ${gfortran} -g ${CMAKE_CURRENT_SOURCE_DIR}/ghost_cells.f90 -o ${program})
  add_custom_target(sample-ghost_cells DEPENDS ${program})
  add_dependencies(samples sample-ghost_cells)
endif()
