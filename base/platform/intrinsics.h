// What the compilers and their C libraries spell differently.
#pragma once

#include <cmath>

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#define SPOOL_ALWAYS_INLINE __forceinline
#define SPOOL_NOINLINE __declspec(noinline)
#define SPOOL_UNROLL(count)
#else
#define SPOOL_ALWAYS_INLINE [[gnu::always_inline]] inline
#define SPOOL_NOINLINE [[gnu::noinline]]
#define SPOOL_PRAGMA(text) _Pragma(#text)
#define SPOOL_UNROLL(count) SPOOL_PRAGMA(GCC unroll count)
#endif

namespace spool::internal {

// Asks for the cache line of `address`, which need not be valid. A `kLocality` of 3 is for the nearest cache.
template <bool kToWrite = false, int kLocality = 3>
SPOOL_ALWAYS_INLINE void PrefetchLine([[maybe_unused]] const void* address) {
#if !defined(_MSC_VER) || defined(__clang__)
  __builtin_prefetch(address, kToWrite ? 1 : 0, kLocality);
#elif defined(_M_X64)
  _mm_prefetch(static_cast<const char*>(address), kLocality == 3 ? _MM_HINT_T0 : _MM_HINT_T1);
#endif
}

// std::lgamma, without its write to a global variable.
inline double LogGamma(double x) {
#ifdef _WIN32
  // MinGW's overflows for a subnormal number.
  return std::abs(x) < 0x1p-60 ? -std::log(std::abs(x)) : std::lgamma(x);
#else
  int sign = 0;
  return lgamma_r(x, &sign);
#endif
}

}  // namespace spool::internal
