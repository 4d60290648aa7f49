# One library for each folder. A layer may use only the layers that it names.
# -Os compiles in half the time of -O2, which is kept for the HOT layers: those that loop over bytes
# or copy every rank.
function(mpiwhy_layer name)
  cmake_parse_arguments(layer HOT "" "" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "(main|stubs|host_ptrace)\\.cpp$")
  add_library(mpiwhy_${name} STATIC ${sources})
  target_link_libraries(mpiwhy_${name} PUBLIC mpiwhy_settings ${layer_UNPARSED_ARGUMENTS})
  # The files of a folder use the same templates, so together they compile in half the time.
  # Their local names must therefore differ. The log grammar's short names are too many for that.
  if(MPIWHY_UNITY AND NOT name STREQUAL "logs")
    set_target_properties(mpiwhy_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  endif()
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  if(NOT layer_HOT)
    target_compile_options(mpiwhy_${name} PRIVATE $<$<CONFIG:Release>:-Os>)
  endif()
  if(name MATCHES "^(base|known)$")
    target_precompile_headers(mpiwhy_${name} PRIVATE ${MPIWHY_COMMON_HEADERS})
  elseif(layer_HOT)
    target_precompile_headers(mpiwhy_${name} REUSE_FROM mpiwhy_base)
  else()
    target_precompile_headers(mpiwhy_${name} REUSE_FROM mpiwhy_known)
  endif()
endfunction()

mpiwhy_layer(base HOT fmt::fmt)
mpiwhy_layer(known mpiwhy_base)
mpiwhy_layer(snapshot HOT mpiwhy_known)
mpiwhy_layer(wording mpiwhy_snapshot)
mpiwhy_layer(store HOT mpiwhy_snapshot nlohmann_json::nlohmann_json simdjson::simdjson)

mpiwhy_layer(arch HOT mpiwhy_base deps::Zydis deps::seccomp ${CMAKE_DL_LIBS})
target_sources(mpiwhy_arch PRIVATE arch/${CMAKE_SYSTEM_PROCESSOR}/host_ptrace.cpp)
target_include_directories(mpiwhy_arch SYSTEM PRIVATE ${MPIWHY_capstone_INCLUDE_DIR})
mpiwhy_layer(target HOT mpiwhy_arch deps::archive)
foreach(user mpiwhy_arch mpiwhy_target)
  target_compile_definitions(${user} PRIVATE MPIWHY_HOST=${CMAKE_SYSTEM_PROCESSOR})
endforeach()
target_include_directories(mpiwhy_target PRIVATE ${PROJECT_SOURCE_DIR})
mpiwhy_layer(image HOT mpiwhy_snapshot mpiwhy_target deps::dw deps::elf deps::iberty ${CMAKE_DL_LIBS})
mpiwhy_layer(process HOT mpiwhy_image deps::seccomp)
target_include_directories(mpiwhy_process PRIVATE ${PROJECT_SOURCE_DIR})
mpiwhy_layer(values mpiwhy_process)
mpiwhy_layer(inspect HOT mpiwhy_values mpiwhy_wording mpiwhy_ledger simdjson::simdjson)

mpiwhy_layer(logs HOT mpiwhy_image deps::re2 Iconv::Iconv)

mpiwhy_layer(diagnose mpiwhy_wording)
mpiwhy_layer(report mpiwhy_diagnose nlohmann_json::nlohmann_json)

mpiwhy_layer(job mpiwhy_inspect mpiwhy_logs mpiwhy_store Threads::Threads deps::z)
mpiwhy_layer(cli mpiwhy_job mpiwhy_report CLI11::CLI11)
target_compile_definitions(mpiwhy_cli PRIVATE MPIWHY_VERSION="${PROJECT_VERSION}")

add_executable(mpiwhy cli/main.cpp)
target_link_libraries(mpiwhy PRIVATE mpiwhy_cli)
set_target_properties(mpiwhy PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# The replica has no libc, and a fixed place where no target is likely to have memory.
set(replica_address 0x3a5000000000)
add_executable(mpiwhy-replica
  process/replica_main.cpp arch/${CMAKE_SYSTEM_PROCESSOR}/replica_stubs.cpp)
target_link_libraries(mpiwhy-replica PRIVATE mpiwhy_warnings)
target_compile_options(mpiwhy-replica PRIVATE
  -O2 -fPIE -fno-exceptions -fno-stack-protector -fno-sanitize=all -U_GLIBCXX_ASSERTIONS)
target_link_options(mpiwhy-replica PRIVATE
  -static -nostdlib -fno-sanitize=all LINKER:-Ttext-segment=${replica_address} LINKER:--no-relax)
set_target_properties(mpiwhy-replica PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/mpiwhy)
foreach(user mpiwhy-replica mpiwhy_process)
  target_compile_definitions(${user} PRIVATE MPIWHY_REPLICA_ADDRESS=${replica_address})
endforeach()

add_executable(mpiwhy-nvml inspect/cuda/nvml_main.cpp)
target_link_libraries(mpiwhy-nvml PRIVATE mpiwhy_base ${CMAKE_DL_LIBS})
set_target_properties(mpiwhy-nvml PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/mpiwhy)
add_dependencies(mpiwhy mpiwhy-heap mpiwhy-nvml mpiwhy-recorder mpiwhy-replica mpiwhy-watch)

install(TARGETS mpiwhy DESTINATION bin)
install(TARGETS mpiwhy-nvml mpiwhy-replica DESTINATION libexec/mpiwhy)
