# Installs the headers, the static library, and a config for find_package(spool).

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/spool)

install(TARGETS spool EXPORT spool INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
foreach(part IN ITEMS cuda mpi remote)
  if(TARGET spool_${part})
    install(TARGETS spool_${part} EXPORT spool-${part})
    install(EXPORT spool-${part} NAMESPACE spool:: FILE spool-${part}-targets.cmake DESTINATION ${config_dir})
  endif()
endforeach()
if(TARGET spool_remote_plugin)
  install(TARGETS spool_remote_plugin DESTINATION ${CMAKE_INSTALL_LIBDIR}/spool)
endif()
install(FILES spool.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/spool)
install(DIRECTORY ${SPOOL_FOLDERS} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/spool
  FILES_MATCHING PATTERN *.h PATTERN kernels EXCLUDE PATTERN launchers EXCLUDE PATTERN mpi EXCLUDE PATTERN remote EXCLUDE
  PATTERN simd EXCLUDE)

install(EXPORT spool NAMESPACE spool:: FILE spool-targets.cmake DESTINATION ${config_dir})
write_basic_package_version_file(spool-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/spool-config.cmake ${PROJECT_BINARY_DIR}/spool-config-version.cmake DESTINATION ${config_dir})
