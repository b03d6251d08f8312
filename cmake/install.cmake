# Installs the public headers, the static libraries, and files for find_package and pkg-config. CPack packs those.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/spool)
set(pkgconfig_dir ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(TARGETS spool EXPORT spool INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(WIN32)
  set(system_flag -lsynchronization)
else()
  set(system_flag -ldl)
endif()
set(zlib_flag -lz)
if(TARGET spool_zlib)
  install(TARGETS spool_zlib EXPORT spool)
  set(zlib_flag -lspool_zlib)
endif()
foreach(part IN ITEMS cuda mpi remote)
  if(TARGET spool_${part})
    install(TARGETS spool_${part} EXPORT spool-${part})
    install(EXPORT spool-${part} NAMESPACE spool:: FILE spool-${part}-targets.cmake DESTINATION ${config_dir})
  endif()
endforeach()
if(TARGET spool_remote_plugin)
  install(TARGETS spool_remote_plugin DESTINATION ${CMAKE_INSTALL_LIBDIR}/spool)
endif()

function(spool_install_headers folder)
  list(TRANSFORM ARGN PREPEND ${folder}/ OUTPUT_VARIABLE headers)
  install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/spool/${folder} COMPONENT headers)
endfunction()

# The headers that the manual shows, and those that these include. No other is installed.
spool_install_headers(base casting.h message.h pool.h small_vector.h)
spool_install_headers(abstract ambient.h attribute.h cancellation.h context.h decorator.h device.h dtype.h error.h
  flag.h function.h layer_path.h op_call.h op_def.h operand.h operation.h placement.h resource.h shape.h strided_handle.h tensor.h
  tensor_handle.h tree.h variable.h wrapper_handle.h)
spool_install_headers(ops activation.h assign.h attention.h attributes.h batching.h cast.h complex.h conv.h create.h
  cumulative.h einsum.h elementwise.h factorisation.h fft.h index.h layout.h linalg.h logic.h loss.h math.h norm.h
  op_list.h pooling.h quantize.h random.h rearrange.h reduce.h resize.h shape_rules.h slice.h softmax.h sort.h
  statistics.h stft.h)
spool_install_headers(ops/elementwise elementwise_list.h)
spool_install_headers(ir graph.h interpreted_function.h)
spool_install_headers(io block_cache.h file_system.h idx.h metrics_log.h path.h tensor_file.h)
spool_install_headers(gradients registry.h rule.h step.h)
spool_install_headers(backends/cpu cpu_context.h instruction_set.h kernel.h thread_pool.h)
spool_install_headers(backends/cuda cuda_context.h cuda_library.h)
spool_install_headers(backends/device device_context.h memory_stats.h)
spool_install_headers(tape arguments.h grad.h gradient_observer.h recording.h tape.h tape_context.h)
spool_install_headers(transforms check_gradients.h custom_gradient.h flat.h jacobian.h jvp.h mixed_precision.h
  nan_check.h profiler.h substitute.h vmap.h)
spool_install_headers(graph checkpoint.h compile.h control_flow.h graph_file.h graph_function.h key.h passes.h
  tracing_context.h)
spool_install_headers(scalar eigen_traits.h lift.h lifted_base.h real.h real_array.h real_math.h real_number.h)
spool_install_headers(solvers conjugate_gradient.h find_root.h interp.h least_squares.h matrix_functions.h ode.h
  rotations.h solution.h sparse_jacobian.h)
spool_install_headers(codegen export_c.h)
spool_install_headers(devices async_context.h collectives.h communicator.h cuda.h custom_device.h default_context.h
  dlpack.h eigen.h mpi.h nccl.h parallel_device.h placement_context.h registry.h remote_devices.h user_memory.h)
spool_install_headers(nn adam.h averaged.h batch_stream.h batches.h checkpoint.h clip.h conv.h distributions.h
  functional.h key_value_cache.h layers.h lbfgs.h lora.h module.h norms.h optimizer.h quantize.h recurrent.h
  replay_buffer.h rmsprop.h schedule.h sequential.h sgd.h transformer.h weights.h)
spool_install_headers(onnx onnx.h)
spool_install_headers(plugin abi.h plugin.h remote.h)
spool_install_headers(. spool.h)

install(EXPORT spool NAMESPACE spool:: FILE spool-targets.cmake DESTINATION ${config_dir})
configure_file(cmake/spool-config.cmake.in spool-config.cmake @ONLY)
write_basic_package_version_file(spool-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/spool-config.cmake ${PROJECT_BINARY_DIR}/spool-config-version.cmake
  DESTINATION ${config_dir})

# It finds the prefix from its own place, so that an archive can be unpacked anywhere.
file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/spool.pc.in spool.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/spool.pc DESTINATION ${pkgconfig_dir})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SOURCE_GENERATOR "")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The Spool maintainers" CACHE STRING "The Maintainer of the Debian package")
  set(CPACK_DEBIAN_PACKAGE_NAME libspool-dev)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libabsl-dev, zlib1g-dev")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libcurl4-openssl-dev | libcurl-dev, libeigen3-dev, libopenmpi-dev")
  include(CPack)
endif()
