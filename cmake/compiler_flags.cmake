# The flags that each compiler needs. MSVC stands for clang-cl too.
#
# SPOOL_WARNINGS              for all of Spool's own code
# SPOOL_EXCEPTIONS_AND_RTTI   an error handler or a user's function may throw through the library, and hosts with RTTI
#                             derive from its classes
# SPOOL_LIBRARY_FLAGS         multiply-adds are fused only where written, so that every path gives the same bits, and
#                             integer tensors wrap around
# SPOOL_USER_FLAGS            for whatever includes Spool's headers
# SPOOL_LINK_FLAGS            a program then has only the functions that it can reach
# SPOOL_UNOPTIMISED           for tests, which spend far longer being compiled than being run

set(SPOOL_USER_FLAGS "")
if(MSVC)
  # It warns of every conversion that may narrow.
  set(SPOOL_WARNINGS /W3 /wd4244 /wd4267 /wd4305 /bigobj /utf-8 $<$<BOOL:${SPOOL_WARNINGS_AS_ERRORS}>:/WX>)
  set(SPOOL_EXCEPTIONS_AND_RTTI /EHsc /GR)
  set(SPOOL_LIBRARY_FLAGS /fp:precise /Gy /Gw $<$<CXX_COMPILER_ID:MSVC>:/Zc:preprocessor>
    "$<$<CXX_COMPILER_ID:Clang>:/clang:-ffp-contract=off;/clang:-fwrapv>")
  set(SPOOL_LINK_FLAGS "")
  set(SPOOL_UNOPTIMISED /Od)
  return()
endif()

set(SPOOL_WARNINGS -Wall -Wextra -Wpedantic $<$<BOOL:${SPOOL_WARNINGS_AS_ERRORS}>:-Werror>)
set(SPOOL_EXCEPTIONS_AND_RTTI -fexceptions -frtti)
set(SPOOL_LIBRARY_FLAGS -fno-fast-math -ffp-contract=off -fno-math-errno -fwrapv)
set(SPOOL_LINK_FLAGS LINKER:--gc-sections)
set(SPOOL_UNOPTIMISED -O0)

if(EMSCRIPTEN)
  # All the code in a module must throw in the same way.
  set(SPOOL_EXCEPTIONS_AND_RTTI -fwasm-exceptions -frtti)
  list(APPEND SPOOL_LIBRARY_FLAGS -msimd128)
  set(SPOOL_USER_FLAGS $<$<COMPILE_LANGUAGE:CXX>:-fwasm-exceptions>)
  # The default stack of 64 KB is too small for the kernels' tiles.
  set(SPOOL_LINK_FLAGS -fwasm-exceptions -sSTACK_SIZE=1MB)
elseif(APPLE)
  set(SPOOL_LINK_FLAGS LINKER:-dead_strip)
elseif(MINGW)
  list(APPEND SPOOL_WARNINGS -Wa,-mbig-obj)
  list(APPEND SPOOL_LIBRARY_FLAGS -ffunction-sections)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    # GCC aligns the stack to only 16 bytes on Windows, and spills wider vectors to it as if it were aligned for them.
    list(APPEND SPOOL_LIBRARY_FLAGS -Wa,-muse-unaligned-vector-move)
  endif()
else()
  list(APPEND SPOOL_LIBRARY_FLAGS -fno-semantic-interposition -ffunction-sections -fdata-sections)
endif()
