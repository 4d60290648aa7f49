# Jobs that MPI, a language's runtime or the program itself ends. The tests compare source lines, so
# nothing is optimized.
include_directories(..)
set(compile_flags -O0 -g -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX)
mpiwhy_mpi_samples(mpi_errors.c last_words.c)
mpiwhy_sample_programs(exceptions.cpp instructions.c under_library.c)
target_link_libraries(${prefix}instructions PRIVATE m)

set(compile_flags -O0 -g0)
mpiwhy_sample_library(deep deep_library.c)
target_link_libraries(${prefix}under_library PRIVATE ${prefix}deep)

if(MPIWHY_TESTS)
  foreach(mpi openmpi mpich)
    set(program ${PROJECT_BINARY_DIR}/samples/fortran_errors.${mpi})
    add_custom_command(OUTPUT ${program} DEPENDS fortran_errors.f90
      COMMAND ${mpif90.${mpi}} -g -fcheck=bounds -ffpe-trap=invalid,zero
              ${CMAKE_CURRENT_SOURCE_DIR}/fortran_errors.f90 -o ${program})
    add_custom_target(sample-fortran_errors.${mpi} DEPENDS ${program})
    add_dependencies(samples sample-fortran_errors.${mpi})
  endforeach()
endif()
