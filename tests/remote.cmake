# The tests of remote files, against servers of their own on loopback.

file(GLOB sources CONFIGURE_DEPENDS remote/*.cc)
spool_test_program(spool_tests_remote ${sources})
spool_group_by_folder(spool_tests_remote)
target_link_libraries(spool_tests_remote PRIVATE spool_support_objects spool_conformance_objects spool::remote GTest::gtest_main)
target_compile_definitions(spool_tests_remote PRIVATE
  SPOOL_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  SPOOL_GPT2="$<TARGET_FILE:gpt2>"
  SPOOL_INSPECT="$<TARGET_FILE:spool-inspect>"
  SPOOL_REMOTE_PLUGIN="$<TARGET_FILE:spool_remote_plugin>")
add_dependencies(spool_tests_remote gpt2 spool-inspect spool_remote_plugin)
add_dependencies(spool_sanitized_tests spool_tests_remote)
gtest_discover_tests(spool_tests_remote NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST PROPERTIES ENVIRONMENT no_proxy=* TIMEOUT 300)
