// View: how a kernel finds the elements of a tensor. NVRTC reads this file too, and has no standard headers.
#pragma once

#ifdef __CUDACC_RTC__
using int64_t = long;
#else
#include <cstdint>
#endif

namespace spool::internal::cuda {

// A tensor as a row-major sequence of elements. Axes that lie one after another are merged, so a dense tensor has one.
struct View {
  static constexpr int kMaxAxes = 16;

  // Null for a C++ scalar, which is in `real` and `whole`.
  void* data;
  double real;
  int64_t whole;
  // A DType.
  unsigned char dtype;
  // At least 1. The innermost axis comes first.
  int axes;
  int64_t sizes[kMaxAxes];
  int64_t strides[kMaxAxes];
};

}  // namespace spool::internal::cuda
