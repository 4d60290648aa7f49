find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(mpiwhy_test_support STATIC ${support_sources})
target_include_directories(mpiwhy_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR})
target_link_libraries(mpiwhy_test_support PUBLIC
  mpiwhy_base nlohmann_json::nlohmann_json GTest::gmock GTest::gtest_main)
# Tests spend their time in other processes, so they are built for speed of compiling.
target_compile_options(mpiwhy_test_support PUBLIC -O0)
target_precompile_headers(mpiwhy_test_support PRIVATE
  ${MPIWHY_COMMON_HEADERS} <gmock/gmock.h> <nlohmann/json.hpp>)
set_property(SOURCE support/paths.cpp PROPERTY COMPILE_DEFINITIONS
  MPIWHY_SOURCE_DIR="${PROJECT_SOURCE_DIR}" MPIWHY_BINARY_DIR="${PROJECT_BINARY_DIR}")

function(mpiwhy_test_program name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(${name}_tests ${sources})
  target_link_libraries(${name}_tests PRIVATE mpiwhy_test_support ${ARGN})
  target_precompile_headers(${name}_tests REUSE_FROM mpiwhy_test_support)
  # Most of the time goes to GoogleTest's templates, which several files can share.
  set_target_properties(${name}_tests PROPERTIES UNITY_BUILD ${MPIWHY_UNITY} UNITY_BUILD_BATCH_SIZE 8)
  # One folder under the prefix, like bin, so that the replica is found.
  set_target_properties(${name}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

# Tests for another architecture cannot be asked for their names here.
if(CMAKE_CROSSCOMPILING)
  set(CMAKE_GTEST_DISCOVER_TESTS_DISCOVERY_MODE PRE_TEST)
endif()
function(mpiwhy_discover program filter label)
  gtest_discover_tests(${program} TEST_FILTER ${filter} NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
    PROPERTIES TIMEOUT 300 LABELS ${label})
endfunction()

# The unit tests that start a sample or mpiwhy. `scripts/test.sh fast` runs all the others.
set(with_processes "Replica*:ThreadStop.*:Collectors.*")
mpiwhy_test_program(unit mpiwhy_job mpiwhy_report mpiwhy_synthetic)
mpiwhy_discover(unit_tests "-${with_processes}" fast)
if(NOT MPIWHY_TESTS)
  return()
endif()
mpiwhy_discover(unit_tests "${with_processes}" processes)

mpiwhy_test_program(end_to_end)
add_dependencies(end_to_end_tests mpiwhy samples sample-variants)
mpiwhy_discover(end_to_end_tests "*" processes)

# Compiling these is the test: the doubles' prototypes and ours must agree with the toolkit's.
if(EXISTS ${MPIWHY_CUDA_TOOLKIT}/include/nvml.h)
  set(doubles ${PROJECT_SOURCE_DIR}/samples/cuda/doubles)
  add_library(toolkit_prototypes OBJECT
    toolkit/prototypes.cpp ${doubles}/driver.c ${doubles}/nvml.c ${doubles}/runtime.c)
  target_include_directories(toolkit_prototypes SYSTEM PRIVATE ${MPIWHY_CUDA_TOOLKIT}/include)
  target_compile_definitions(toolkit_prototypes PRIVATE TOOLKIT_HEADERS _GNU_SOURCE)
  target_link_libraries(toolkit_prototypes PRIVATE mpiwhy_ledger)
elseif(DEFINED ENV{CI} AND NOT CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "The CUDA toolkit's headers are missing: run scripts/get-test-inputs.sh.")
endif()

# The page, in a real browser. Debian's own Python is the one that sees python3-selenium.
find_program(MPIWHY_PYTHON python3 HINTS /usr/bin REQUIRED)
foreach(group RealJobs SyntheticJobs)
  add_test(NAME Browser.${group}
    COMMAND ${MPIWHY_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/browser/page_test.py ${group})
  set_tests_properties(Browser.${group} PROPERTIES
    SKIP_RETURN_CODE 77 TIMEOUT 300 ENVIRONMENT MPIWHY_BUILD=${PROJECT_BINARY_DIR})
endforeach()

# Slices of the generated crashes; docs/benchmarks.md gives the commands for the full runs.
add_test(NAME Generated.Crashes COMMAND ${MPIWHY_PYTHON} -B
  ${CMAKE_CURRENT_SOURCE_DIR}/generated/crashes.py $<TARGET_FILE:mpiwhy> --seed 1 --crashes 60)
add_test(NAME Generated.DamagedCores COMMAND ${MPIWHY_PYTHON} -B
  ${CMAKE_CURRENT_SOURCE_DIR}/generated/damaged_cores.py ${PROJECT_BINARY_DIR} --pages 60)
set_tests_properties(Generated.Crashes Generated.DamagedCores PROPERTIES
  SKIP_RETURN_CODE 77 TIMEOUT 600)

# scripts/matrix.sh adds the releases between these.
add_test(NAME Glibcs.GiveTheSameFindings COMMAND ${MPIWHY_PYTHON} -B
  ${CMAKE_CURRENT_SOURCE_DIR}/generated/glibcs.py $<TARGET_FILE:mpiwhy> 2.17 2.28 newest)
set_tests_properties(Glibcs.GiveTheSameFindings PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)

# Each value against GDB's, in every build.
foreach(language c c++ fortran)
  add_test(NAME ValuesEqualGdbs.${language} COMMAND ${MPIWHY_PYTHON} -B
    ${CMAKE_CURRENT_SOURCE_DIR}/values/compare_with_gdb.py $<TARGET_FILE:mpiwhy> ${language} --all)
  set_tests_properties(ValuesEqualGdbs.${language} PROPERTIES TIMEOUT 600)
endforeach()

foreach(debugger Gdb Lldb)
  add_test(NAME Terminal.${debugger} COMMAND ${MPIWHY_PYTHON} -B
    ${CMAKE_CURRENT_SOURCE_DIR}/terminal/parallel_debugger_test.py ${debugger})
  set_tests_properties(Terminal.${debugger} PROPERTIES
    TIMEOUT 600 ENVIRONMENT MPIWHY_BUILD=${PROJECT_BINARY_DIR})
endforeach()

# In an emulated machine, with what scripts/build-arm.sh has built. scripts/test-arm.sh runs more there.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT MPIWHY_SANITIZE)
  add_test(NAME Arm.CoresGiveTheSameFindingsAndStacks COMMAND ${MPIWHY_PYTHON} -B
    ${CMAKE_CURRENT_SOURCE_DIR}/arm/cores_test.py ${PROJECT_BINARY_DIR})
  add_test(NAME Arm.TheTarballRunsAndSnapshotsTravel
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/arm/tarball_test.sh ${PROJECT_BINARY_DIR})
  set_tests_properties(Arm.CoresGiveTheSameFindingsAndStacks Arm.TheTarballRunsAndSnapshotsTravel
    PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900 PROCESSORS 2)
endif()

add_test(NAME GpuCheck.OnTheDoubles COMMAND ${PROJECT_SOURCE_DIR}/scripts/gpu-check.sh --doubles)
add_test(NAME GpuCheck.OnARealGpu COMMAND ${PROJECT_SOURCE_DIR}/scripts/gpu-check.sh)
set_tests_properties(GpuCheck.OnARealGpu PROPERTIES SKIP_RETURN_CODE 77)
set_tests_properties(GpuCheck.OnTheDoubles GpuCheck.OnARealGpu PROPERTIES
  TIMEOUT 600 ENVIRONMENT MPIWHY_BUILD=${PROJECT_BINARY_DIR})

add_test(NAME Docs.ExamplesAndLinksHold COMMAND ${MPIWHY_PYTHON} -B
  ${CMAKE_CURRENT_SOURCE_DIR}/check_docs.py ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
set_tests_properties(Docs.ExamplesAndLinksHold PROPERTIES TIMEOUT 600)
