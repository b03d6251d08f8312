# SPOOL_INCLUDE_DIR, through which headers are included as <spool/ops/math.h>, here as they are once installed. Each of
# its files only includes the real one, since not every system has links.

set(SPOOL_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)

foreach(folder IN LISTS SPOOL_FOLDERS ITEMS spool.h)
  # Writing through a link, such as an older build's, would destroy the sources.
  if(IS_SYMLINK ${SPOOL_INCLUDE_DIR}/spool/${folder})
    file(REMOVE ${SPOOL_INCLUDE_DIR}/spool/${folder})
  endif()
endforeach()
set(patterns "")
foreach(folder IN LISTS SPOOL_FOLDERS)
  list(APPEND patterns ${folder}/*.h ${folder}/*.cuh ${folder}/*.cu ${folder}/*_loops.cc)
endforeach()
file(GLOB_RECURSE included CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${patterns})
list(APPEND included spool.h)

file(GLOB_RECURSE stale RELATIVE ${SPOOL_INCLUDE_DIR}/spool ${SPOOL_INCLUDE_DIR}/spool/*)
list(REMOVE_ITEM stale ${included})
foreach(file IN LISTS stale)
  file(REMOVE ${SPOOL_INCLUDE_DIR}/spool/${file})
endforeach()
foreach(file IN LISTS included)
  file(CONFIGURE OUTPUT ${SPOOL_INCLUDE_DIR}/spool/${file} CONTENT "#include \"@PROJECT_SOURCE_DIR@/@file@\"\n" @ONLY)
endforeach()
