# The target spool::mpi, where there is an MPI.

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(STATUS "spool::mpi is left out: it needs an MPI 3, such as Open MPI")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS devices/ranks/mpi/*.cc)
spool_optional_library(mpi ${sources})
target_link_libraries(spool_mpi PUBLIC MPI::MPI_CXX)
target_compile_definitions(spool_mpi INTERFACE SPOOL_HAS_MPI)
