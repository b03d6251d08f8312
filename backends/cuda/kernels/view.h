// View: how a kernel finds the elements of a tensor. NVRTC reads this file too, and has no standard headers.
#pragma once

#ifdef __CUDACC_RTC__
using int64_t = long;
#else
#include <cstdint>
#endif

namespace spool::internal::cuda {

inline constexpr int kWarp = 32;
// The most threads in a block, and in one that works on a long row. Every block is made of whole warps.
inline constexpr int kBlock = 256;
inline constexpr int kWideBlock = 512;
// How many neighbouring elements a thread takes at once: 16 bytes of f16 or bf16.
inline constexpr int kPack = 8;

// A tensor as a row-major sequence of elements. Axes that lie one after another are merged, so a dense tensor has one.
struct View {
  static constexpr int kMaxAxes = 16;

  // Null for a C++ scalar, which is in the next three.
  void* data;
  double real;
  int64_t whole;
  float single;
  // A DType.
  unsigned char dtype;
  unsigned char element_bytes;
  // At least 1. The innermost axis comes first.
  int axes;
  int64_t sizes[kMaxAxes];
  int64_t strides[kMaxAxes];
};

}  // namespace spool::internal::cuda
