# The samples are built once into build/samples, optimized and with debug information. For the
# tests, some are built again into build/samples/variants, with flags that change what we read.

function(mpiwhy_sample_target target name folder)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
  # Some distributions' compilers harden by default, which would catch the bugs first.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -fno-stack-protector -U_FORTIFY_SOURCE ${compile_flags})
  target_link_options(${target} PRIVATE ${link_flags})
  target_link_libraries(${target} PRIVATE pthread ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY ${folder} LIBRARY_OUTPUT_DIRECTORY ${folder}
    EXPORT_COMPILE_COMMANDS ${is_plain})
  add_dependencies(${group} ${target})
endfunction()

function(mpiwhy_sample_library name)
  add_library(${prefix}${name} SHARED ${ARGN})
  mpiwhy_sample_target(${prefix}${name} ${name} ${folder})
endfunction()

function(mpiwhy_sample_program name)
  add_executable(${prefix}${name} ${ARGN})
  mpiwhy_sample_target(${prefix}${name} ${name} ${folder})
  target_compile_options(${prefix}${name} PRIVATE ${program_compile_flags})
  target_link_options(${prefix}${name} PRIVATE ${program_link_flags})
endfunction()

# One program from each source, named after it.
function(mpiwhy_sample_programs)
  foreach(source ${ARGN})
    get_filename_component(name ${source} NAME_WE)
    mpiwhy_sample_program(${name} ${source})
  endforeach()
endfunction()

# What tests/end_to_end/samples_test.cpp crashes in each of its builds.
function(mpiwhy_crashing_samples)
  set(libraries ${CMAKE_CURRENT_SOURCE_DIR}/allocator/libraries)
  mpiwhy_sample_library(standin ${libraries}/standin_malloc.c)
  mpiwhy_sample_library(counting ${libraries}/counting_malloc.c)
  mpiwhy_sample_library(plugin ${libraries}/plugin.c)
  mpiwhy_sample_library(hidden_plugin ${libraries}/plugin.c ${libraries}/standin_malloc.c)
  target_link_options(${prefix}hidden_plugin PRIVATE LINKER:--version-script=${libraries}/plugin.map)
  mpiwhy_sample_programs(
    allocator/partial_preload.c allocator/aligned_new.cpp allocator/new_and_free.cpp
    allocator/deepbind.c allocator/hidden_allocator.c allocator/second_libc.c
    allocator/own_interface.c allocator/lost_pointer.c allocator/double_free.c
    allocator/heap_overrun.c allocator/invalid_free.c
    crash/stack_overflow.c crash/bad_pointer.c crash/gives_up.c crash/two_runtimes.c)
  mpiwhy_sample_program(linked_in allocator/partial_preload.c ${libraries}/standin_malloc.c)
  if(TARGET PkgConfig::MPICH)
    mpiwhy_sample_program(wrong_mpi crash/wrong_mpi.c)
    target_link_libraries(${prefix}wrong_mpi PRIVATE PkgConfig::MPICH)
  endif()
endfunction()

# NAME.openmpi and NAME.mpich from each source.
function(mpiwhy_mpi_samples)
  foreach(mpi OPENMPI MPICH)
    if(NOT ${mpi}_FOUND)
      continue()
    endif()
    string(TOLOWER ${mpi} suffix)
    foreach(source ${ARGN})
      get_filename_component(name ${source} NAME_WE)
      mpiwhy_sample_program(${name}.${suffix} ${source})
      target_link_libraries(${prefix}${name}.${suffix} PRIVATE PkgConfig::${mpi})
    endforeach()
  endforeach()
endfunction()

set(hangs hang/messages.c hang/collectives.c hang/locks.c hang/laggards.c hang/busy.c
          hang/any_call.c hang/rounds.c)

find_package(PkgConfig REQUIRED)
pkg_check_modules(OPENMPI IMPORTED_TARGET ompi-c)
pkg_check_modules(MPICH IMPORTED_TARGET mpich)
if(MPIWHY_TESTS AND NOT (OPENMPI_FOUND AND MPICH_FOUND))
  message(STATUS "Some tests will fail: they need libopenmpi-dev and libmpich-dev")
endif()

include(compilers.cmake)

add_custom_target(samples)
set(group samples)
set(prefix sample-)
set(folder ${PROJECT_BINARY_DIR}/samples)
set(is_plain ON)
set(compile_flags -O2 -g ${sign_return_addresses})
mpiwhy_crashing_samples()
mpiwhy_mpi_samples(${hangs} crash/mpi_null.c)
mpiwhy_sample_programs(crash/awkward.c crash/odd_frames.c crash/libc_calls.c crash/many_mappings.c)
foreach(subject allocator clash cuda errors hang heap limits logs run training values)
  add_subdirectory(${subject})
endforeach()

if(NOT MPIWHY_TESTS)
  return()
endif()
add_custom_target(sample-variants)
set(group sample-variants)
set(is_plain OFF)
set(stripped_compile -O2 ${sign_return_addresses})
set(stripped_link -s)
set(debug_compile -O0 -g)
set(pie_compile -fPIE)
set(pie_link -pie)
set(fixed_compile -fno-PIE)
set(fixed_link -no-pie)
set(lazy_link LINKER:-z,lazy)
set(now_compile -fno-plt)
set(now_link LINKER:-z,now)

# The samples after this call go into the variant OPTIMIZATION_POSITION_BINDING.
macro(mpiwhy_begin_variant optimization position binding)
  set(prefix ${optimization}_${position}_${binding}-)
  set(folder ${PROJECT_BINARY_DIR}/samples/variants/${optimization}_${position}_${binding})
  set(compile_flags ${${optimization}_compile} ${${binding}_compile})
  set(link_flags ${${optimization}_link} ${${binding}_link})
  set(program_compile_flags ${${position}_compile})
  set(program_link_flags ${${position}_link})
endmacro()

# For crashes, four of the eight combinations: any two flags meet in one of them.
mpiwhy_begin_variant(stripped fixed now)
mpiwhy_crashing_samples()
mpiwhy_begin_variant(debug pie now)
mpiwhy_crashing_samples()
mpiwhy_begin_variant(debug fixed lazy)
mpiwhy_crashing_samples()
mpiwhy_begin_variant(stripped pie lazy)
mpiwhy_crashing_samples()
mpiwhy_sample_programs(allocator/late_damage.c hang/every_wait.c)
mpiwhy_mpi_samples(${hangs} hang/receives.c)
if(MPICH_FOUND)
  mpiwhy_sample_program(sessions.mpich hang/sessions.c)
  target_link_libraries(${prefix}sessions.mpich PRIVATE PkgConfig::MPICH)
  # With MPICH linked statically. This one keeps its symbols, and a test strips a copy.
  set(link_flags)
  mpiwhy_sample_program(messages.static hang/messages.c)
  target_include_directories(${prefix}messages.static SYSTEM PRIVATE ${MPICH_INCLUDE_DIRS})
  list(TRANSFORM MPICH_STATIC_LIBRARIES REPLACE "^mpich$" "-l:libmpich.a" OUTPUT_VARIABLE archives)
  target_link_libraries(${prefix}messages.static PRIVATE ${archives} m)
endif()

# For hangs, also the opposite of that last build in every flag.
mpiwhy_begin_variant(debug fixed now)
mpiwhy_sample_programs(hang/every_wait.c)
mpiwhy_mpi_samples(hang/any_call.c hang/collectives.c hang/laggards.c)

# These need compilers that the product does not. Each is optimized, and has no debug information.
function(mpiwhy_foreign_sample name source compiler)
  set(program ${PROJECT_BINARY_DIR}/samples/${name})
  set(modules ${CMAKE_CURRENT_BINARY_DIR}/modules/${name})
  file(MAKE_DIRECTORY ${modules})
  add_custom_command(OUTPUT ${program} DEPENDS ${source} WORKING_DIRECTORY ${modules}
    COMMAND ${compiler} -O2 -D_GNU_SOURCE -I${CMAKE_CURRENT_SOURCE_DIR}
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${program} ${ARGN})
  add_custom_target(sample-${name} DEPENDS ${program})
  add_dependencies(sample-variants sample-${name})
endfunction()

foreach(mpi openmpi mpich)
  foreach(interface mpif mpi f08)
    string(TOUPPER ${interface} macro)
    mpiwhy_foreign_sample(calls_${interface}.${mpi} languages/calls.F90 "${mpif90.${mpi}}"
      -DUSE_${macro} -fno-inline -fallow-argument-mismatch -w)
  endforeach()
endforeach()
foreach(compiler ${open_mp_compilers})
  mpiwhy_foreign_sample(team.${compiler} languages/team.c "${${compiler}}"
    -fopenmp ${OPENMPI_CFLAGS} ${OPENMPI_LDFLAGS})
endforeach()
