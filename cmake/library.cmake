# The target spool::spool.

set(SPOOL_FOLDERS base abstract ops ir io gradients backends tape transforms graph scalar solvers codegen devices nn onnx plugin)

include(${CMAKE_CURRENT_LIST_DIR}/compiler_flags.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/include_folder.cmake)

# Turns on the warnings that Spool's own code is held to.
function(spool_warnings target)
  target_compile_options(${target} PRIVATE ${SPOOL_WARNINGS})
  # GCC takes the files that a folder's file includes for headers.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endfunction()

# Compiles the files of each of the target's folders as one, unless they have SKIP_UNITY_BUILD_INCLUSION. CMake's own
# unity builds leave out every file that has options. A folder's file is folders/<target>/<folder>.cc.
function(spool_group_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
  get_target_property(files ${target} SOURCES)
  set(compiled "")
  set(groups "")
  foreach(file IN LISTS files)
    cmake_path(ABSOLUTE_PATH file NORMALIZE)
    cmake_path(IS_PREFIX PROJECT_BINARY_DIR ${file} generated)
    get_source_file_property(alone ${file} SKIP_UNITY_BUILD_INCLUSION)
    if(alone OR generated)
      list(APPEND compiled ${file})
      continue()
    endif()
    cmake_path(GET file PARENT_PATH folder)
    file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${folder})
    string(MAKE_C_IDENTIFIER ${folder} group)
    list(APPEND groups ${group})
    string(APPEND text_of_${group} "#include \"${file}\"\n")
  endforeach()
  list(REMOVE_DUPLICATES groups)
  foreach(group IN LISTS groups)
    set(file ${PROJECT_BINARY_DIR}/folders/${target}/${group}.cc)
    file(CONFIGURE OUTPUT ${file} CONTENT "${text_of_${group}}" @ONLY)
    list(APPEND compiled ${file})
  endforeach()
  set_target_properties(${target} PROPERTIES SOURCES "${compiled}")
endfunction()

# The target spool::<part>. A host project pays for it only if it links it.
function(spool_optional_library part)
  add_library(spool_${part} STATIC ${ARGN})
  add_library(spool::${part} ALIAS spool_${part})
  set_target_properties(spool_${part} PROPERTIES
    EXPORT_NAME ${part} POSITION_INDEPENDENT_CODE ON EXCLUDE_FROM_ALL $<NOT:$<BOOL:${SPOOL_INSTALL}>>)
  target_link_libraries(spool_${part} PUBLIC spool::spool PRIVATE Threads::Threads)
  target_compile_options(spool_${part} PRIVATE ${SPOOL_EXCEPTIONS_AND_RTTI})
  spool_warnings(spool_${part})
  spool_group_by_folder(spool_${part})
endfunction()

list(TRANSFORM SPOOL_FOLDERS APPEND /*.cc OUTPUT_VARIABLE source_patterns)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${source_patterns})
list(FILTER sources EXCLUDE REGEX "/(backends/cuda/.*|devices/(placement/cuda.cc|ranks/nccl.cc|ranks/mpi/.*)|plugin/remote/.*)$")
if(WIN32)
  list(FILTER sources EXCLUDE REGEX "/base/platform/posix/")
else()
  list(FILTER sources EXCLUDE REGEX "/base/platform/windows/")
endif()
set(simd_sources ${sources})
list(FILTER simd_sources INCLUDE REGEX "/backends/cpu/simd/[a-z]*_loops.cc$")
set_source_files_properties(${simd_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
add_library(spool STATIC ${sources})
add_library(spool::spool ALIAS spool)

set_target_properties(spool PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(spool PUBLIC cxx_std_20)
target_include_directories(spool PUBLIC $<BUILD_INTERFACE:${SPOOL_INCLUDE_DIR}>)
target_link_libraries(spool
  PUBLIC absl::function_ref absl::span absl::status absl::statusor absl::strings
  PRIVATE $<BUILD_INTERFACE:dlpack::dlpack> $<BUILD_INTERFACE:Eigen3::Eigen> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
          $<BUILD_INTERFACE:protozero::protozero> absl::str_format Threads::Threads ${SPOOL_ZLIB} ${CMAKE_DL_LIBS}
          $<$<PLATFORM_ID:Windows>:synchronization>)
# Only Highway's headers are used.
target_include_directories(spool SYSTEM PRIVATE $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)
spool_warnings(spool)
spool_group_by_folder(spool)

# Reading these is more than half of the work of compiling a file.
set(SPOOL_PRECOMPILED_HEADERS
  <absl/functional/function_ref.h> <absl/status/statusor.h> <absl/strings/str_cat.h> <absl/types/span.h>
  <algorithm> <array> <atomic> <cmath> <functional> <map> <memory> <mutex> <optional> <string> <vector>)
target_precompile_headers(spool PRIVATE ${SPOOL_PRECOMPILED_HEADERS}
  <chrono> <numeric> <unordered_map> <spool/abstract/execution/public_call.h> <spool/abstract/op_call.h>
  <spool/abstract/strided_handle.h> <spool/abstract/tree.h> <spool/abstract/variable.h> <spool/base/message.h>
  <spool/ops/attributes.h> <spool/ops/math.h> <spool/ops/op_list.h>)

# These come after a host project's flags, and so hold whatever those are.
target_compile_options(spool PRIVATE ${SPOOL_LIBRARY_FLAGS} ${SPOOL_EXCEPTIONS_AND_RTTI} INTERFACE ${SPOOL_USER_FLAGS})
target_link_options(spool INTERFACE ${SPOOL_LINK_FLAGS})
target_compile_definitions(spool PRIVATE
  Eigen=SpoolEigen # The host may use Eigen with other flags.
  # Vectors of unknown size cannot be members. The other two would add code and no speed.
  "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV|HWY_SSSE3|HWY_AVX3_DL|HWY_WASM_EMU256)")

# Outside the kernels, -O3 adds code and no speed.
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT MSVC)
  target_compile_options(spool PRIVATE -O2)
  set(hot abstract_tensors backends_cpu backends_cpu_conv backends_cpu_fft backends_cpu_kernels backends_cpu_linalg backends_cpu_loops)
  list(TRANSFORM hot REPLACE "(.+)" "${PROJECT_BINARY_DIR}/folders/spool/\\1.cc")
  set_source_files_properties(${hot} PROPERTIES COMPILE_OPTIONS -O3)
  # No step of a model runs these.
  set(cold backends_c backends_cpu_fusions base_platform base_platform_posix base_platform_windows codegen graph_files graph_passes io_file_systems io_formats nn_saving
    onnx_export onnx_format onnx_import onnx_operators plugin)
  list(TRANSFORM cold REPLACE "(.+)" "${PROJECT_BINARY_DIR}/folders/spool/\\1.cc")
  set_source_files_properties(${cold} PROPERTIES COMPILE_OPTIONS -Os SKIP_PRECOMPILE_HEADERS ON)
endif()

# The inner loops are optimised in a host's debug build too, where they would otherwise be a hundred times slower.
# With a sanitizer's checks in them, doing that fully would take many minutes. MSVC refuses to with its run-time checks on.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  set_source_files_properties(${simd_sources} PROPERTIES COMPILE_OPTIONS -O1)
elseif(NOT MSVC)
  set_source_files_properties(${simd_sources} PROPERTIES COMPILE_OPTIONS -O3)
  # GCC leaves independent chains of instructions one after another on x86, unless it is asked to interleave them.
  set_property(SOURCE backends/cpu/simd/float_loops.cc APPEND PROPERTY COMPILE_OPTIONS
    "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
endif()
