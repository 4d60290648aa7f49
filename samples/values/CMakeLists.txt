# Programs whose variables tell what went wrong. tests/values builds the `kinds` samples itself, in
# many ways.
set(compile_flags -O0 -g)
mpiwhy_mpi_samples(uneven_steps.c diverges.c)
mpiwhy_sample_library(sweeps sweeps.c)
mpiwhy_sample_programs(bad_lines.cpp)
target_link_libraries(${prefix}bad_lines PRIVATE ${prefix}sweeps)
mpiwhy_sample_program(kinds kinds.cpp mesh.cpp)

if(MPIWHY_TESTS)
  set(program ${PROJECT_BINARY_DIR}/samples/bad_arrays)
  add_custom_command(OUTPUT ${program} DEPENDS bad_arrays.f90
    COMMAND ${mpif90.openmpi} -g -fcheck=bounds ${CMAKE_CURRENT_SOURCE_DIR}/bad_arrays.f90
            -o ${program})
  add_custom_target(sample-bad_arrays DEPENDS ${program})
  add_dependencies(samples sample-bad_arrays)
endif()
