# Read by find_package(spool). Defines the target spool::spool, and spool::cuda if it was built and there is a toolkit.
# With COMPONENTS mpi or remote, it also defines spool::mpi or spool::remote.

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

# Looking for these takes a while, so it is done only on request.
if(mpi IN_LIST spool_FIND_COMPONENTS)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
  if(MPI_CXX_FOUND)
    include(${CMAKE_CURRENT_LIST_DIR}/spool-mpi-targets.cmake OPTIONAL)
  endif()
endif()
if(remote IN_LIST spool_FIND_COMPONENTS)
  find_package(CURL QUIET)
  if(CURL_FOUND)
    include(${CMAKE_CURRENT_LIST_DIR}/spool-remote-targets.cmake OPTIONAL)
  endif()
endif()

foreach(spool_part IN LISTS spool_FIND_COMPONENTS)
  if(TARGET spool::${spool_part})
    set(spool_${spool_part}_FOUND TRUE)
  elseif(spool_FIND_REQUIRED_${spool_part})
    set(spool_FOUND FALSE)
    set(spool_NOT_FOUND_MESSAGE "There is no spool::${spool_part}. It needs its library, here and where Spool was built")
  endif()
endforeach()
