# Read by find_package(spool). Defines the target spool::spool, and spool::cuda if it was built and there is a toolkit.

include(CMakeFindDependencyMacro)
find_dependency(absl CONFIG)
find_dependency(Threads)
find_dependency(ZLIB)

include(${CMAKE_CURRENT_LIST_DIR}/spool-targets.cmake)

if(EXISTS ${CMAKE_CURRENT_LIST_DIR}/spool-cuda-targets.cmake)
  find_package(CUDAToolkit QUIET)
  if(CUDAToolkit_FOUND)
    include(${CMAKE_CURRENT_LIST_DIR}/spool-cuda-targets.cmake)
  endif()
endif()
