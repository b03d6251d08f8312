# Read by find_package(spool). Defines the target spool::spool, and spool::cuda if it was built and there is a toolkit.
# With COMPONENTS mpi, it also defines spool::mpi.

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

# Looking for MPI takes a while, so it is done only on request.
if(mpi IN_LIST spool_FIND_COMPONENTS)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
  if(MPI_CXX_FOUND)
    include(${CMAKE_CURRENT_LIST_DIR}/spool-mpi-targets.cmake OPTIONAL)
  endif()
  if(NOT TARGET spool::mpi AND spool_FIND_REQUIRED_mpi)
    set(spool_FOUND FALSE)
    set(spool_NOT_FOUND_MESSAGE "spool::mpi needs MPI, both here and where Spool was built")
  endif()
endif()
