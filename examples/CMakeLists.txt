find_package(PNG REQUIRED)
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_path(STB_INCLUDE_DIR stb/stb_image.h REQUIRED)
find_library(STB_LIBRARY stb REQUIRED)

add_library(example_support STATIC command_line.cc progress.cc)
target_link_libraries(example_support
  PUBLIC spool::spool $<TARGET_NAME_IF_EXISTS:spool::cuda> absl::flags absl::flags_parse absl::str_format)
target_include_directories(example_support PUBLIC .)
target_precompile_headers(example_support PRIVATE <absl/flags/flag.h> <absl/strings/str_format.h> ${SPOOL_PRECOMPILED_HEADERS})
spool_warnings(example_support)

function(spool_example name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE example_support)
  target_precompile_headers(${name} REUSE_FROM example_support)
  spool_warnings(${name})
  spool_group_by_folder(${name})
endfunction()

spool_example(fashion_mnist fashion_mnist.cc)
target_link_libraries(fashion_mnist PRIVATE $<TARGET_NAME_IF_EXISTS:spool::mpi>)
# What scripts/run builds unless it is given a device: the same program, without the CUDA back end.
add_executable(fashion_mnist_cpu command_line.cc fashion_mnist.cc progress.cc)
target_link_libraries(fashion_mnist_cpu
  PRIVATE spool::spool $<TARGET_NAME_IF_EXISTS:spool::mpi> absl::flags absl::flags_parse absl::str_format)
spool_warnings(fashion_mnist_cpu)
spool_group_by_folder(fashion_mnist_cpu)

if(TARGET spool::mpi)
  spool_example(pipeline pipeline/main.cc)
  target_link_libraries(pipeline PRIVATE spool::mpi)
endif()

spool_example(logging_device logging_device.cc)
spool_example(ppo ppo/main.cc)
spool_example(ilqr ilqr/drawing.cc ilqr/main.cc ilqr/planner.cc)
spool_example(calibrate calibrate/chart.cc calibrate/main.cc)
spool_example(firmware firmware/export.cc)
target_link_libraries(ilqr PRIVATE Eigen3::Eigen)
target_link_libraries(firmware PRIVATE Eigen3::Eigen)
spool_example(pinn pinn/main.cc pinn/picture.cc)
target_link_libraries(pinn PRIVATE PNG::PNG)
spool_example(finetune finetune/main.cc finetune/pictures.cc)
target_include_directories(finetune SYSTEM PRIVATE ${STB_INCLUDE_DIR})
target_link_libraries(finetune PRIVATE ${STB_LIBRARY})

add_library(example_language STATIC
  language/language_model.cc language/pattern.cc language/run.cc language/text_file.cc language/tokenizer.cc)
target_include_directories(example_language PRIVATE ${PCRE2_INCLUDE_DIR})
target_link_libraries(example_language
  PUBLIC example_support nlohmann_json::nlohmann_json PRIVATE ${PCRE2_LIBRARY} $<TARGET_NAME_IF_EXISTS:spool::remote>)
spool_warnings(example_language)
spool_group_by_folder(example_language)
foreach(name IN ITEMS gpt2 llama)
  spool_example(${name} ${name}/main.cc ${name}/model.cc)
  target_link_libraries(${name} PRIVATE example_language)
endforeach()
