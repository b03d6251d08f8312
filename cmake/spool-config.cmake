# Read by find_package(spool). Defines the target spool::spool.

include(CMakeFindDependencyMacro)
find_dependency(absl CONFIG)
find_dependency(hwy CONFIG)
find_dependency(Threads)
find_dependency(ZLIB)

include(${CMAKE_CURRENT_LIST_DIR}/spool-targets.cmake)
