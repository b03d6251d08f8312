# The target spool::remote, and the same as a plugin, where there is libcurl.

find_package(CURL 7.62 QUIET)
if(NOT CURL_FOUND)
  message(STATUS "spool::remote is left out: it needs libcurl")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS plugin/remote/*.cc)
spool_optional_library(remote ${sources})
target_link_libraries(spool_remote PRIVATE CURL::libcurl)
target_compile_definitions(spool_remote INTERFACE SPOOL_HAS_REMOTE)

add_library(spool_remote_plugin MODULE plugin/remote/module/entry.cc)
target_link_libraries(spool_remote_plugin PRIVATE spool::remote)
target_compile_options(spool_remote_plugin PRIVATE -fexceptions)
# Its own copy of Spool must not meet the host's.
target_link_options(spool_remote_plugin PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections)
set_target_properties(spool_remote_plugin PROPERTIES
  PREFIX "" OUTPUT_NAME remote CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
  EXCLUDE_FROM_ALL $<NOT:$<BOOL:${SPOOL_INSTALL}>>)
spool_warnings(spool_remote_plugin)
