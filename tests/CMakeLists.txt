find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

function(spool_test_settings name)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC spool::spool GTest::gtest)
  target_compile_options(${name} PRIVATE -O0) # Tests spend far longer being compiled than being run.
  spool_warnings(${name})
endfunction()

function(spool_test_program name)
  add_executable(${name} ${ARGN})
  spool_test_settings(${name})
endfunction()

function(spool_test_objects name)
  add_library(${name} OBJECT ${ARGN})
  spool_test_settings(${name})
  spool_group_by_folder(${name})
endfunction()

spool_test_objects(spool_support_objects expect.cc)
target_precompile_headers(spool_support_objects PRIVATE expect.h)
# These run on every device.
spool_test_objects(spool_op_test_objects gradients/op_table.cc gradients/op_table_test.cc)
target_precompile_headers(spool_op_test_objects REUSE_FROM spool_support_objects)
# These run on every file system.
spool_test_objects(spool_conformance_objects io/conformance.cc)
target_precompile_headers(spool_conformance_objects REUSE_FROM spool_support_objects)
# These run over every transport. Each program that has them defines OnEachRank.
spool_test_objects(spool_rank_test_objects devices/ranks_test.cc)
target_precompile_headers(spool_rank_test_objects REUSE_FROM spool_support_objects)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX
  "/tests/((api|backends/cuda|emulator|mpi|pytorch|reference|remote)/.*|io/conformance.cc|devices/ranks_test.cc|gradients/op_table.*|allocation_test.cc|expect.cc)$")
spool_test_program(spool_tests ${sources})
spool_group_by_folder(spool_tests)
target_precompile_headers(spool_tests PRIVATE expect.h)
target_compile_definitions(spool_tests PRIVATE SPOOL_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  SPOOL_EXAMPLE_PLUGIN="$<TARGET_FILE:squared_relu>" SPOOL_OLDER_PLUGIN="$<TARGET_FILE:older_plugin>")
add_library(older_plugin MODULE plugin/older.c)
add_dependencies(spool_tests older_plugin squared_relu)
target_link_libraries(spool_tests PRIVATE spool_support_objects spool_op_test_objects spool_rank_test_objects
  spool_conformance_objects dlpack::dlpack Eigen3::Eigen GTest::gtest_main nlohmann_json::nlohmann_json Threads::Threads ZLIB::ZLIB)
gtest_discover_tests(spool_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST)

spool_test_objects(spool_case_objects reference/cases.cc reference/catalogue.cc)
target_link_libraries(spool_case_objects PUBLIC absl::str_format nlohmann_json::nlohmann_json)
spool_test_program(spool_cases reference/main.cc)
target_link_libraries(spool_cases PRIVATE spool_case_objects $<TARGET_NAME_IF_EXISTS:spool::cuda>)
file(GLOB case_files CONFIGURE_DEPENDS reference/*.jsonl)
foreach(file IN LISTS case_files)
  get_filename_component(name ${file} NAME_WE)
  add_test(NAME cases/${name} COMMAND spool_cases ${file})
endforeach()

spool_test_program(write_files pytorch/write_files.cc)

if(TARGET spool::cuda)
  include(cuda.cmake)
endif()

if(TARGET spool::remote AND TARGET gpt2 AND TARGET spool-inspect)
  include(remote.cmake)
endif()

if(TARGET spool::mpi AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  spool_test_program(spool_tests_mpi mpi/main.cc)
  target_link_libraries(spool_tests_mpi PRIVATE spool_support_objects spool_op_test_objects spool_rank_test_objects spool::mpi)
  target_precompile_headers(spool_tests_mpi REUSE_FROM spool_support_objects)
  foreach(name IN ITEMS collectives failures fashion_mnist)
    add_test(NAME mpi/${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/mpi/${name}_test.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
    set_tests_properties(mpi/${name} PROPERTIES COST 80 PROCESSORS 2 TIMEOUT 600)
  endforeach()
endif()

# It replaces malloc, and so is a program of its own. Sanitizers replace malloc too, and turn the pools off.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  spool_test_program(allocation_test allocation_test.cc ../bench/control/watch.cc)
  target_link_libraries(allocation_test PRIVATE GTest::gtest_main)
  gtest_discover_tests(allocation_test DISCOVERY_MODE PRE_TEST)
endif()

# Each script gets the source folder, the build folder and the compiler.
file(GLOB scripts CONFIGURE_DEPENDS project/*_test.sh)
foreach(script IN LISTS scripts)
  get_filename_component(name ${script} NAME_WE)
  add_test(NAME project/${name} COMMAND ${script} ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${CMAKE_CXX_COMPILER})
  set_tests_properties(project/${name} PROPERTIES COST 100)
endforeach()
