# The tests of the CUDA back end: on the emulator always, and on a GPU under `ctest -C gpu`.

file(GLOB sources CONFIGURE_DEPENDS backends/cuda/*.cc)
spool_test_objects(spool_cuda_test_objects ${sources})
target_precompile_headers(spool_cuda_test_objects REUSE_FROM spool_support_objects)
target_link_libraries(spool_cuda_test_objects PRIVATE Eigen3::Eigen)
set(on_any_gpu spool_cuda_test_objects spool_support_objects spool_op_test_objects spool_device_test_objects)

spool_test_program(spool_tests_gpu)
target_link_libraries(spool_tests_gpu PRIVATE ${on_any_gpu} spool::cuda)
add_test(NAME gpu/tests COMMAND spool_tests_gpu CONFIGURATIONS gpu)
add_test(NAME gpu/cases COMMAND spool_cases --device=cuda ${case_files} CONFIGURATIONS gpu)

# The emulator's fibers and protected memory would confuse a sanitizer.
if(sanitized OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  return()
endif()
spool_add_script(project/cuda_package_test ${CMAKE_CURRENT_SOURCE_DIR}/backends/cuda/package_test.sh)
add_subdirectory(emulator)

spool_test_program(spool_tests_emulated emulator/back_end_test.cc emulator/emulator_test.cc)
target_link_libraries(spool_tests_emulated PRIVATE ${on_any_gpu} spool_cuda_emulated spool_cuda_host)
if(SPOOL_NCCL_INCLUDE_DIR)
  target_sources(spool_tests_emulated PRIVATE emulator/nccl.cc emulator/nccl_test.cc)
  # The CUDA header that they read cannot follow the macros of emulated kernels.
  set_source_files_properties(emulator/nccl.cc emulator/nccl_test.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_libraries(spool_tests_emulated PRIVATE spool_rank_test_objects)
endif()
# Tests that share a process share their compiled chains.
spool_add_shards(emulated/tests spool_tests_emulated 4)

spool_test_program(spool_cases_emulated reference/main.cc)
target_link_libraries(spool_cases_emulated PRIVATE spool_catalogue spool_case_objects spool_cuda_emulated spool_cuda_host)
add_test(NAME emulated/cases COMMAND spool_cases_emulated ${case_files})
add_test(NAME emulated/cases_without_libraries CONFIGURATIONS full COMMAND spool_cases_emulated ${case_files})
add_test(NAME emulated/gradients_without_libraries COMMAND spool_tests_emulated
  --gtest_filter=*OpTable*:*Gradient*:CudaFusions*:CudaLayouts*:CudaLibraries*)
set_tests_properties(emulated/cases_without_libraries emulated/gradients_without_libraries
  PROPERTIES ENVIRONMENT SPOOL_CUDA_LIBRARIES=0)
# Each tensor then has guards of its own.
add_test(NAME emulated/cases_without_cache CONFIGURATIONS full COMMAND spool_cases_emulated ${case_files})
set_tests_properties(emulated/cases_without_cache PROPERTIES ENVIRONMENT SPOOL_CUDA_CACHE=0)
