# The target spool::mpi, where there is an MPI.

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(STATUS "spool::mpi is left out: it needs an MPI 3, such as Open MPI")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS devices/mpi/*.cc)
add_library(spool_mpi STATIC ${sources})
add_library(spool::mpi ALIAS spool_mpi)
set_target_properties(spool_mpi PROPERTIES EXPORT_NAME mpi POSITION_INDEPENDENT_CODE ON)
target_link_libraries(spool_mpi PUBLIC spool::spool MPI::MPI_CXX PRIVATE Threads::Threads)
target_compile_definitions(spool_mpi INTERFACE SPOOL_HAS_MPI)
target_compile_options(spool_mpi PRIVATE -fexceptions -frtti)
spool_warnings(spool_mpi)
spool_group_by_folder(spool_mpi)

# A host project pays for it only if it links it.
if(NOT SPOOL_INSTALL)
  set_target_properties(spool_mpi PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
