# The target spool::cuda, where there is a CUDA Toolkit. nvcc runs from custom commands, since enabling CUDA as a
# language would change a host project.

find_package(CUDAToolkit 12.8 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cublas OR NOT TARGET CUDA::nvrtc)
  message(STATUS "spool::cuda is left out: it needs the CUDA Toolkit 12.8 or later, with cuBLAS and NVRTC")
  return()
endif()

set(SPOOL_CUDA_ARCHITECTURES 75 CACHE STRING "The GPUs to compile for, such as 86;90. The last also gets PTX")

# The headers that NVRTC reads, as strings.
set(embedded "")
foreach(header IN ITEMS backends/cuda/kernels/fold.cuh backends/cuda/kernels/fold.h backends/cuda/kernels/fused.cuh
    backends/cuda/kernels/scalars.cuh
    backends/cuda/kernels/threads.cuh backends/cuda/kernels/view.h ops/elementwise/functors.h ops/elementwise/polygamma.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} text)
  string(APPEND embedded "{\"spool/${header}\", R\"header(${text})header\"},\n")
endforeach()
configure_file(cmake/embedded_headers.cc.in embedded_headers.cc @ONLY)

# The tests link this to an emulator, in place of nvcc's kernels and the runtime.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS backends/cuda/*.cc)
add_library(spool_cuda_host OBJECT ${sources} devices/placement/cuda.cc ${PROJECT_BINARY_DIR}/embedded_headers.cc)
set_target_properties(spool_cuda_host PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(spool_cuda_host PUBLIC spool::spool ${CMAKE_DL_LIBS})
target_include_directories(spool_cuda_host SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(spool_cuda_host PRIVATE SPOOL_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
target_compile_options(spool_cuda_host PRIVATE -fexceptions -frtti)
target_precompile_headers(spool_cuda_host PRIVATE ${SPOOL_PRECOMPILED_HEADERS} <cuda_runtime_api.h>)
find_path(SPOOL_NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} DOC "The folder of nccl.h, 2.14 or later")
if(SPOOL_NCCL_INCLUDE_DIR)
  target_sources(spool_cuda_host PRIVATE devices/ranks/nccl.cc)
  target_include_directories(spool_cuda_host SYSTEM PUBLIC ${SPOOL_NCCL_INCLUDE_DIR})
else()
  message(STATUS "EnableNccl is left out of spool::cuda: it needs nccl.h")
endif()
spool_warnings(spool_cuda_host)
spool_group_by_folder(spool_cuda_host)

set(nvcc_options -std=c++20 -O3 --fmad=false --expt-relaxed-constexpr -ccbin ${CMAKE_CXX_COMPILER} -Xcompiler=-fPIC
  -Xptxas=--warn-on-spills -I${SPOOL_INCLUDE_DIR})
if(SPOOL_WARNINGS_AS_ERRORS)
  list(APPEND nvcc_options --Werror=all-warnings -Xptxas=--warning-as-error)
endif()
foreach(architecture IN LISTS SPOOL_CUDA_ARCHITECTURES)
  list(APPEND nvcc_options -gencode=arch=compute_${architecture},code=sm_${architecture})
endforeach()
list(GET SPOOL_CUDA_ARCHITECTURES -1 architecture)
list(APPEND nvcc_options -gencode=arch=compute_${architecture},code=compute_${architecture})

file(GLOB SPOOL_CUDA_KERNELS CONFIGURE_DEPENDS backends/cuda/kernels/*.cu)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/kernels)
set(objects "")
foreach(kernels IN LISTS SPOOL_CUDA_KERNELS)
  cmake_path(GET kernels FILENAME name)
  set(object ${PROJECT_BINARY_DIR}/kernels/${name}.o)
  add_custom_command(OUTPUT ${object} DEPENDS ${kernels} DEPFILE ${object}.d VERBATIM COMMENT "Compiling ${name} with nvcc"
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} ${nvcc_options} -MD -MF ${object}.d -c ${kernels} -o ${object})
  list(APPEND objects ${object})
endforeach()

add_library(spool_cuda STATIC $<TARGET_OBJECTS:spool_cuda_host> ${objects})
add_library(spool::cuda ALIAS spool_cuda)
set_target_properties(spool_cuda PROPERTIES EXPORT_NAME cuda LINKER_LANGUAGE CXX)
target_link_libraries(spool_cuda PUBLIC spool::spool PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
target_compile_definitions(spool_cuda INTERFACE SPOOL_HAS_CUDA $<$<BOOL:${SPOOL_NCCL_INCLUDE_DIR}>:SPOOL_HAS_NCCL>)

# A host project pays for it only if it links it.
if(NOT SPOOL_INSTALL)
  set_target_properties(spool_cuda spool_cuda_host PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
