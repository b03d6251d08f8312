add_executable(fashion_mnist fashion_mnist.cc progress.cc)
target_link_libraries(fashion_mnist PRIVATE spool::spool absl::flags absl::flags_parse absl::str_format)
spool_warnings(fashion_mnist)
