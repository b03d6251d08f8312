# spool_cuda_emulated: the CUDA back end's own host code and kernel sources, on the emulator.

set(kernels "")
foreach(file IN LISTS SPOOL_CUDA_KERNELS)
  cmake_path(GET file STEM name)
  list(APPEND kernels ${CMAKE_CURRENT_BINARY_DIR}/${name}_kernels.cc)
  file(CONFIGURE OUTPUT ${name}_kernels.cc CONTENT
    "#include \"tests/emulator/device.h\"\n#include <spool/backends/cuda/kernels/${name}.cu>\n")
endforeach()
set_source_files_properties(${kernels} PROPERTIES
  COMPILE_OPTIONS "-ffp-contract=off;-fno-strict-aliasing;-Wno-unknown-pragmas")

add_library(spool_cuda_emulated OBJECT cublas.cc definitions.cc libraries.cc machine.cc nvrtc.cc runtime.cc threads.cc
  traffic.cc ${kernels})
target_include_directories(spool_cuda_emulated PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(spool_cuda_emulated
  PRIVATE SPOOL_SOURCE_DIR="${PROJECT_SOURCE_DIR}" SPOOL_HOST_COMPILER="${CMAKE_CXX_COMPILER}"
          SPOOL_REAL_NVRTC="$<TARGET_FILE:CUDA::nvrtc>"
  INTERFACE SPOOL_HAS_CUDA SPOOL_EMULATED)
# The fibers jump between stacks.
target_compile_options(spool_cuda_emulated PRIVATE -fcf-protection=none)
target_link_libraries(spool_cuda_emulated PUBLIC spool_cuda_host)
# Spool and the compiled chains look the doubles up in the program.
target_link_options(spool_cuda_emulated INTERFACE -rdynamic)
set_target_properties(spool_cuda_emulated PROPERTIES UNITY_BUILD OFF)
spool_warnings(spool_cuda_emulated)

# For scripts/bench --gpu-estimate.
if(SPOOL_BUILD_BENCHMARKS)
  add_executable(spool_estimate estimate.cc)
  target_link_libraries(spool_estimate PRIVATE spool_large_workloads spool_cuda_emulated spool_cuda_host absl::str_format)
  spool_warnings(spool_estimate)
endif()
