add_executable(fashion_mnist fashion_mnist.cc progress.cc)
target_link_libraries(fashion_mnist PRIVATE spool::spool $<TARGET_NAME_IF_EXISTS:spool::cuda>
  absl::flags absl::flags_parse absl::str_format)
spool_warnings(fashion_mnist)
