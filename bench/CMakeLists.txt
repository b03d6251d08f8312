find_package(benchmark CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(spool_bench ${sources})
target_link_libraries(spool_bench PRIVATE spool::spool $<TARGET_NAME_IF_EXISTS:spool::cuda> benchmark::benchmark)
spool_warnings(spool_bench)
spool_group_by_folder(spool_bench)

if(TARGET spool::cuda)
  add_library(spool_large_workloads OBJECT large/workloads.cc)
  target_include_directories(spool_large_workloads PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(spool_large_workloads PUBLIC spool::spool)
  spool_warnings(spool_large_workloads)

  add_executable(spool_large large/main.cc)
  target_link_libraries(spool_large PRIVATE spool_large_workloads spool::cuda benchmark::benchmark)
  spool_warnings(spool_large)
endif()

if(TARGET spool::mpi)
  add_executable(spool_scaling scaling/main.cc)
  target_link_libraries(spool_scaling PRIVATE spool::mpi)
  spool_warnings(spool_scaling)

  add_executable(spool_remote_devices remote/main.cc)
  target_link_libraries(spool_remote_devices PRIVATE spool::mpi)
  spool_warnings(spool_remote_devices)
endif()

add_executable(spool_control control/main.cc control/watch.cc)
target_link_libraries(spool_control PRIVATE spool::spool)
spool_warnings(spool_control)

add_executable(spool_soak soak/main.cc)
target_link_libraries(spool_soak PRIVATE spool::spool)
spool_warnings(spool_soak)

add_executable(spool_sweeps sweeps/main.cc)
target_link_libraries(spool_sweeps PRIVATE spool::spool absl::str_format ${CMAKE_DL_LIBS})
spool_warnings(spool_sweeps)

add_executable(spool_ops ops/main.cc)
target_link_libraries(spool_ops PRIVATE spool::spool)
spool_warnings(spool_ops)

add_executable(spool_dynamics dynamics/main.cc)
target_include_directories(spool_dynamics PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(spool_dynamics PRIVATE spool::spool absl::str_format Eigen3::Eigen)
spool_warnings(spool_dynamics)

add_executable(spool_nist nist/main.cc nist/problems.cc)
target_link_libraries(spool_nist PRIVATE spool::spool)
spool_warnings(spool_nist)

add_executable(spool_sparse sparse/main.cc)
target_link_libraries(spool_sparse PRIVATE spool::spool absl::str_format)
spool_warnings(spool_sparse)

add_executable(spool_onnx onnx/main.cc)
target_link_libraries(spool_onnx PRIVATE spool::spool)
spool_warnings(spool_onnx)
