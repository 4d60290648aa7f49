# Jobs that fail, so that the tests have real logs to read.
include_directories(..)
mpiwhy_mpi_samples(fails.c)

# It prints its own source lines, which needs debug information and no inlining.
if(MPIWHY_TESTS)
  set(program ${PROJECT_BINARY_DIR}/samples/fails_fortran)
  add_custom_command(OUTPUT ${program} DEPENDS fails.f90
    COMMAND ${mpif90.openmpi} -g -fcheck=bounds ${CMAKE_CURRENT_SOURCE_DIR}/fails.f90 -o ${program})
  add_custom_target(sample-fails_fortran DEPENDS ${program})
  add_dependencies(samples sample-fails_fortran)
endif()

# The tests build it with each sanitizer. This target gives the linter its command line.
add_executable(sample-checked EXCLUDE_FROM_ALL checked.cpp)
