# Installs the headers, the static library, and a config for find_package(spool).

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/spool)

install(TARGETS spool EXPORT spool INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET spool_cuda)
  install(TARGETS spool_cuda EXPORT spool-cuda)
  install(EXPORT spool-cuda NAMESPACE spool:: FILE spool-cuda-targets.cmake DESTINATION ${config_dir})
endif()
install(FILES spool.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/spool)
install(DIRECTORY ${SPOOL_FOLDERS} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/spool
  FILES_MATCHING PATTERN *.h PATTERN kernels EXCLUDE PATTERN launchers EXCLUDE PATTERN simd EXCLUDE)

install(EXPORT spool NAMESPACE spool:: FILE spool-targets.cmake DESTINATION ${config_dir})
write_basic_package_version_file(spool-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/spool-config.cmake ${PROJECT_BINARY_DIR}/spool-config-version.cmake DESTINATION ${config_dir})
