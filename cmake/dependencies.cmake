# Finds what the library needs. What is missing, or all of it under SPOOL_FETCH_DEPENDENCIES, is fetched and linked
# statically.

include(FetchContent)
if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW)
endif()

# Sets `source` to the folder of a pinned release. It comes from Debian's sources, or from their archive of old ones.
function(spool_fetch name file sha256)
  message(STATUS "Spool fetches ${name}")
  # Naming a folder that is not there keeps the release's own build out.
  FetchContent_Declare(spool_${name} URL_HASH SHA256=${sha256} SOURCE_SUBDIR none
    URL https://deb.debian.org/debian/pool/main/${file} https://archive.debian.org/debian/pool/main/${file})
  FetchContent_MakeAvailable(spool_${name})
  set(source ${spool_${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

# A host's own target comes first: a program can have only one Abseil.
macro(spool_find target)
  if(NOT TARGET ${target} AND NOT SPOOL_FETCH_DEPENDENCIES)
    find_package(${ARGN} QUIET)
  endif()
endmacro()

function(spool_fetch_headers target include_folder name file sha256)
  if(NOT TARGET ${target})
    spool_fetch(${name} ${file} ${sha256})
    add_library(${target} INTERFACE IMPORTED)
    target_include_directories(${target} INTERFACE ${source}/${include_folder})
  endif()
endfunction()

function(spool_fetch_abseil)
  spool_fetch(abseil a/abseil/abseil_20220623.1.orig.tar.gz
    abfe2897f3a30edaa74bc34365afe3c2a3cd012091a97dc7e008f7016adcd5fe)
  # Its types depend on the standard that it is compiled for.
  set(CMAKE_CXX_STANDARD 20)
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
  set(CMAKE_UNITY_BUILD OFF)
  set(BUILD_SHARED_LIBS OFF)
  set(BUILD_TESTING OFF)
  set(ABSL_PROPAGATE_CXX_STD ON)
  set(ABSL_ENABLE_INSTALL ${SPOOL_INSTALL})
  # Newer standard libraries no longer include this for it.
  if(NOT MSVC)
    string(APPEND CMAKE_CXX_FLAGS " -include cstdint -w")
  endif()
  if(NOT SPOOL_INSTALL)
    set(only_what_is_linked EXCLUDE_FROM_ALL)
  endif()
  add_subdirectory(${source} ${PROJECT_BINARY_DIR}/abseil ${only_what_is_linked})
  get_target_property(config absl::config ALIASED_TARGET)
  set_property(TARGET ${config} APPEND PROPERTY INTERFACE_SYSTEM_INCLUDE_DIRECTORIES $<BUILD_INTERFACE:${source}>)
endfunction()

spool_find(absl::status absl CONFIG)
if(NOT TARGET absl::status)
  spool_fetch_abseil()
  set(SPOOL_HAS_OWN_ABSEIL ON)
endif()

spool_find(dlpack::dlpack dlpack CONFIG)
spool_fetch_headers(dlpack::dlpack include dlpack d/dlpack/dlpack_1.0.orig.tar.gz
  f8cfdcb634ff3cf0e3d9a3426e019e1c6469780a3b0020c9bc4ecc09cf9abcb1)
spool_find(Eigen3::Eigen Eigen3 CONFIG)
spool_fetch_headers(Eigen3::Eigen . eigen e/eigen3/eigen3_3.4.0.orig.tar.bz2
  b4c198460eba6f28d34894e3a5710998818515104d6e74e5cc331ce31e46e626)
spool_find(hwy::hwy hwy CONFIG)
if(EMSCRIPTEN)
  # 1.0 has no vectors of doubles there.
  spool_fetch_headers(hwy::hwy . highway h/highway/highway_1.2.0.orig.tar.gz
    7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343)
else()
  spool_fetch_headers(hwy::hwy . highway h/highway/highway_1.0.3.orig.tar.gz
    566fc77315878473d9a6bd815f7de78c73734acdcb745c3dde8579560ac5440e)
endif()
spool_find(nlohmann_json::nlohmann_json nlohmann_json CONFIG)
spool_fetch_headers(nlohmann_json::nlohmann_json include json n/nlohmann-json3/nlohmann-json3_3.11.2.orig.tar.gz
  d69f9deb6a75e2580465c6c4c5111b89c4dc2fa94e3a85fcd2ffcd9a143d9273)

# It has no package file.
if(NOT SPOOL_FETCH_DEPENDENCIES)
  find_path(SPOOL_PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp)
endif()
if(SPOOL_PROTOZERO_INCLUDE_DIR AND NOT TARGET protozero::protozero)
  add_library(protozero::protozero INTERFACE IMPORTED)
  target_include_directories(protozero::protozero INTERFACE ${SPOOL_PROTOZERO_INCLUDE_DIR})
endif()
spool_fetch_headers(protozero::protozero include protozero p/protozero/protozero_1.8.1.orig.tar.gz
  6c7a896f1dc08435e8cd4f3780ff688cd0bfce6890599b755f6f3cb36398dc25)

spool_find(ZLIB::ZLIB ZLIB)
if(TARGET ZLIB::ZLIB AND NOT SPOOL_FETCH_DEPENDENCIES)
  set(SPOOL_ZLIB ZLIB::ZLIB)
else()
  enable_language(C)
  spool_fetch(zlib z/zlib/zlib_1.2.13.dfsg.orig.tar.bz2 71feb7947e3c00ef125f83b79a4e529bde31171e5babe48b391f06758d1ab0a1)
  file(GLOB sources ${source}/*.c)
  set(SPOOL_ZLIB spool_zlib)
  add_library(spool_zlib STATIC ${sources})
  set_target_properties(spool_zlib PROPERTIES EXPORT_NAME zlib POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
  target_include_directories(spool_zlib SYSTEM PUBLIC $<BUILD_INTERFACE:${source}>)
  # With the prefix, it cannot clash with a zlib of the host's.
  target_compile_definitions(spool_zlib PUBLIC $<BUILD_INTERFACE:Z_PREFIX> PRIVATE $<$<NOT:$<BOOL:${MSVC}>>:HAVE_UNISTD_H>)
  target_compile_options(spool_zlib PRIVATE -w)
endif()

find_package(Threads REQUIRED)
