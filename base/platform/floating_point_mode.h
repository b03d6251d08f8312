// FloatingPointMode: how a thread rounds, and whether it flushes subnormals.
#pragma once

#include <cfenv>

#if defined(__MINGW32__) && defined(__SSE__)
#include <xmmintrin.h>
#endif

namespace spool::internal {

// That of the thread that made it.
class FloatingPointMode {
 public:
#if defined(__MINGW32__) && defined(__SSE__)
  // MinGW's fesetenv leaves the vector unit as it was.
  FloatingPointMode() : mode_(_mm_getcsr()) {}
  void Apply() const { _mm_setcsr(mode_); }

 private:
  unsigned mode_;
#else
  FloatingPointMode() { std::fegetenv(&mode_); }
  void Apply() const { std::fesetenv(&mode_); }

 private:
  std::fenv_t mode_;
#endif
};

}  // namespace spool::internal
