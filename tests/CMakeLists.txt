find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(mpiwhy_test_support STATIC ${support_sources})
target_include_directories(mpiwhy_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(mpiwhy_test_support PUBLIC
  mpiwhy_base nlohmann_json::nlohmann_json GTest::gmock GTest::gtest_main)
# Tests spend their time in other processes, so they are built for speed of compiling.
target_compile_options(mpiwhy_test_support PUBLIC -O0)
set_property(SOURCE support/paths.cpp PROPERTY COMPILE_DEFINITIONS
  MPIWHY_SOURCE_DIR="${PROJECT_SOURCE_DIR}" MPIWHY_BINARY_DIR="${PROJECT_BINARY_DIR}")

function(mpiwhy_test_program name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(${name}_tests ${sources})
  target_link_libraries(${name}_tests PRIVATE mpiwhy_test_support ${ARGN})
  # One folder under the prefix, like bin, so that the replica is found.
  set_target_properties(${name}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(${name}_tests mpiwhy samples)
  gtest_discover_tests(${name}_tests NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300)
endfunction()

mpiwhy_test_program(unit mpiwhy_collect mpiwhy_diagnose mpiwhy_report)
mpiwhy_test_program(end_to_end)
add_dependencies(end_to_end_tests sample-variants)
