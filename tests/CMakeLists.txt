spool_find(GTest::gtest GTest CONFIG)
if(NOT TARGET GTest::gtest)
  spool_fetch(googletest g/googletest/googletest_1.12.1.orig.tar.gz
    81964fe578e9bd7c94dfdb09c8e4d6e6759e19967e397dbea48d1c10e45d0df2)
  set(BUILD_GMOCK OFF)
  set(INSTALL_GTEST OFF)
  set(gtest_force_shared_crt ON)
  add_subdirectory(${source} googletest EXCLUDE_FROM_ALL)
  foreach(target IN ITEMS gtest gtest_main)
    target_compile_options(${target} PRIVATE ${SPOOL_USER_FLAGS})
  endforeach()
endif()
include(GoogleTest)
string(REGEX MATCH "-fsanitize=[a-z,-]+" sanitized "${CMAKE_CXX_FLAGS}")

# libc++ 19 has std::jthread only with this.
if(CMAKE_CXX_FLAGS MATCHES "-stdlib=libc\\+\\+" OR EMSCRIPTEN)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fexperimental-library>)
endif()

function(spool_test_settings name)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC spool::spool GTest::gtest)
  target_compile_options(${name} PRIVATE ${SPOOL_UNOPTIMISED})
  spool_warnings(${name})
endfunction()

function(spool_test_program name)
  add_executable(${name} ${ARGN})
  spool_test_settings(${name})
endfunction()

# Runs the tests of a program in a few processes. Further arguments go to add_test, after the command.
function(spool_add_shards name program count)
  foreach(shard RANGE 1 ${count})
    math(EXPR index "${shard} - 1")
    add_test(NAME ${name}_${shard} COMMAND ${program} --gtest_brief ${ARGN})
    set_tests_properties(${name}_${shard} PROPERTIES
      ENVIRONMENT "GTEST_TOTAL_SHARDS=${count};GTEST_SHARD_INDEX=${index}" COST 90)
  endforeach()
endfunction()

# Slow tests that rarely fail. They run under `ctest -C full`.
set(slow_tests project/embedding_test mpi/fashion_mnist)

# Runs a script, which gets the source folder, the build folder and the compiler.
function(spool_add_script name script)
  if(name IN_LIST slow_tests)
    set(when CONFIGURATIONS full)
  endif()
  add_test(NAME ${name} ${when} COMMAND ${script} ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${CMAKE_CXX_COMPILER})
  set_tests_properties(${name} PROPERTIES COST 100 ${ARGN})
endfunction()

# What a sanitizer run builds.
add_custom_target(spool_sanitized_tests)
add_dependencies(spool_sanitized_tests spool_cases spool_compatibility spool_tests spool_tests_fuzz spool_tests_served)

# What runs on every platform.
add_custom_target(spool_portable_tests)
add_dependencies(spool_portable_tests spool_cases spool_compatibility spool_tests)

function(spool_test_objects name)
  add_library(${name} OBJECT ${ARGN})
  spool_test_settings(${name})
  spool_group_by_folder(${name})
endfunction()

spool_test_objects(spool_support_objects expect.cc)
target_precompile_headers(spool_support_objects PRIVATE expect.h)
# These run on every device.
spool_test_objects(spool_op_test_objects gradients/op_table.cc gradients/op_table_test.cc)
file(GLOB sources CONFIGURE_DEPENDS ops/every_device/*.cc)
spool_test_objects(spool_device_test_objects ${sources})
target_precompile_headers(spool_device_test_objects REUSE_FROM spool_support_objects)
target_precompile_headers(spool_op_test_objects REUSE_FROM spool_support_objects)
# These run on every file system.
spool_test_objects(spool_conformance_objects io/conformance.cc)
target_precompile_headers(spool_conformance_objects REUSE_FROM spool_support_objects)
# These run over every transport. Each program that has them defines OnEachRank.
file(GLOB sources CONFIGURE_DEPENDS devices/every_transport/*.cc)
spool_test_objects(spool_rank_test_objects ${sources})
target_precompile_headers(spool_rank_test_objects REUSE_FROM spool_support_objects)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX
  "/tests/((api|backends/cuda|compatibility|devices/every_transport|emulator|fuzz|mpi|ops/every_device|pytorch|reference|remote|served)/.*|io/conformance.cc|gradients/op_table.*|allocation_test.cc|expect.cc)$")
if(WIN32 OR EMSCRIPTEN)
  list(FILTER sources EXCLUDE REGEX "/tests/codegen/")
endif()
spool_test_program(spool_tests ${sources})
spool_group_by_folder(spool_tests)
target_precompile_headers(spool_tests PRIVATE expect.h)
target_compile_definitions(spool_tests PRIVATE SPOOL_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  SPOOL_EXAMPLE_PLUGIN="$<TARGET_FILE:squared_relu>" SPOOL_OLDER_PLUGIN="$<TARGET_FILE:older_plugin>"
  SPOOL_NO_PLUGIN="$<TARGET_FILE:no_plugin>")
add_library(no_plugin MODULE plugin/none.c)
add_library(older_plugin MODULE plugin/older.c)
add_dependencies(spool_tests no_plugin older_plugin squared_relu)
target_link_libraries(spool_tests PRIVATE spool_support_objects spool_op_test_objects spool_device_test_objects spool_rank_test_objects
  spool_conformance_objects dlpack::dlpack Eigen3::Eigen GTest::gtest_main nlohmann_json::nlohmann_json Threads::Threads ${SPOOL_ZLIB})
if(sanitized)
  set(full_if_sanitized CONFIGURATIONS full)
  # Unoptimised, these few take longer than all the others. They run under `ctest -C full`.
  string(JOIN : heavy
    *ConvKernelTest.ManyChannels* *ConvKernelTest.MatchesTheDefinition* *ConvKernelTest.NarrowGroups*
    *ProductTest.MatchesEigenAtAnySize* *ProductTest.GivesTheSameBits* *ProductTest.HalvesOfAnySize* *ProductTest.ZerosOnTheLeft*
    *KernelLayoutTest.SortsAndSelects* *SimdMathTest.F??IsWithinItsBound* EdgesTest.IndicesPastTwoToThe31st*
    EveryOpInCTest.* ExportTest.KeepsAnInfiniteSlope* OdeSolveTest.DerivativesReach* DeepTapeTest.*)
  # Starting a process for each test would take longer than the tests.
  spool_add_shards(tests spool_tests 6 --gtest_filter=-${heavy})
  if(sanitized MATCHES thread)
    # With ThreadSanitizer's shadow, the tensors of this one take more than 20 GB.
    string(APPEND heavy -EdgesTest.IndicesPastTwoToThe31st*)
  endif()
  spool_add_shards(heavy_tests spool_tests 4 --gtest_filter=${heavy} ${full_if_sanitized})
else()
  gtest_discover_tests(spool_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST)
endif()

spool_test_program(spool_tests_served served/main.cc)
target_link_libraries(spool_tests_served PRIVATE spool_support_objects spool_op_test_objects spool_device_test_objects)
spool_add_shards(served/tests spool_tests_served 2 ${full_if_sanitized})

file(GLOB case_files CONFIGURE_DEPENDS reference/*.jsonl)
foreach(file IN LISTS case_files)
  get_filename_component(name ${file} NAME_WE)
  add_test(NAME cases/${name} COMMAND spool_cases ${file})
endforeach()

add_test(NAME cases/remote COMMAND spool_cases --device=remote ${case_files})

spool_test_objects(spool_fuzz_objects fuzz/arguments.cc fuzz/commands.cc fuzz/targets.cc)
target_link_libraries(spool_fuzz_objects PUBLIC nlohmann_json::nlohmann_json ${SPOOL_ZLIB})
target_compile_definitions(spool_fuzz_objects PRIVATE SPOOL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
spool_test_program(spool_tests_fuzz fuzz/targets_test.cc)
target_link_libraries(spool_tests_fuzz PRIVATE spool_fuzz_objects spool_catalogue GTest::gtest_main)
gtest_discover_tests(spool_tests_fuzz NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST)
spool_test_objects(spool_fuzzer_main fuzz/main.cc)
if(sanitized MATCHES fuzzer)
  spool_test_program(spool_fuzzer)
  target_link_libraries(spool_fuzzer PRIVATE spool_fuzzer_main spool_fuzz_objects spool_catalogue -fsanitize=fuzzer)
endif()

file(GLOB sources CONFIGURE_DEPENDS compatibility/*.cc)
spool_test_program(spool_compatibility ${sources})
spool_group_by_folder(spool_compatibility)
set_target_properties(spool_compatibility PROPERTIES UNITY_BUILD ON)
target_link_libraries(spool_compatibility PRIVATE Eigen3::Eigen $<TARGET_NAME_IF_EXISTS:spool::remote>)
add_test(NAME compatibility COMMAND spool_compatibility ${CMAKE_CURRENT_SOURCE_DIR}/compatibility/files)

if(WIN32)
  # A game includes <windows.h>, with all its macros.
  spool_test_program(after_windows_h api/train.cc)
  target_precompile_headers(after_windows_h PRIVATE <windows.h> <spool/spool.h>)
  add_dependencies(spool_portable_tests after_windows_h)
endif()

spool_test_program(write_files pytorch/write_files.cc)

if(TARGET spool::cuda)
  include(cuda.cmake)
endif()

if(TARGET spool::remote AND TARGET gpt2 AND TARGET spool-inspect)
  include(remote.cmake)
endif()

if(TARGET spool::mpi AND NOT sanitized)
  spool_test_program(spool_tests_mpi mpi/main.cc)
  target_link_libraries(spool_tests_mpi PRIVATE spool_support_objects spool_op_test_objects spool_rank_test_objects spool::mpi)
  target_precompile_headers(spool_tests_mpi REUSE_FROM spool_support_objects)
  spool_test_program(spool_tests_hosts mpi/hosts_main.cc)
  target_link_libraries(spool_tests_hosts PRIVATE spool_support_objects spool_catalogue spool_case_objects spool::mpi)
  target_precompile_headers(spool_tests_hosts REUSE_FROM spool_support_objects)
  foreach(name IN ITEMS collectives failures fashion_mnist remote)
    spool_add_script(mpi/${name} ${CMAKE_CURRENT_SOURCE_DIR}/mpi/${name}_test.sh PROCESSORS 2 TIMEOUT 600)
  endforeach()
endif()

# It replaces malloc, and so is a program of its own. Sanitizers replace malloc too, and turn the pools off.
if(NOT sanitized)
  spool_test_program(allocation_test allocation_test.cc ../bench/control/watch.cc)
  target_link_libraries(allocation_test PRIVATE GTest::gtest_main)
  gtest_discover_tests(allocation_test DISCOVERY_MODE PRE_TEST)
endif()

# These train whole models and build packages, which is not for a sanitizer.
file(GLOB scripts CONFIGURE_DEPENDS project/*_test.sh)
foreach(script IN LISTS scripts)
  get_filename_component(name ${script} NAME_WE)
  if(NOT sanitized)
    spool_add_script(project/${name} ${script})
  endif()
endforeach()
