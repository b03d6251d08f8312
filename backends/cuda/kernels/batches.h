// The kernels that go through many dense arrays in one launch.
#pragma once

#include <spool/backends/cuda/kernels/kernel.h>

namespace spool::internal::cuda {

// Copies bytes. A chunk is 16 of them for each thread.
struct MoveParams {
  static constexpr int kThreadBytes = 16;

  struct Entry {
    const void* from;
    void* to;
    int64_t bytes;
    // What it copies instead if `clear` is there and does not hold.
    const void* otherwise = nullptr;
  };
  const bool* clear;
  Batch<Entry, 96> batch;
};

Kernel<MoveParams> MoveKernel();

// Converts [count, rows, columns], and writes it as [count, columns, rows]. A chunk is a tile, or where there is only
// one row, a pack for each thread.
struct ConvertParams {
  static constexpr int kTile = 32;

  struct Entry {
    const void* from;
    void* to;
    int64_t count;
    int64_t rows;
    int64_t columns;
    unsigned char from_dtype;
    unsigned char to_dtype;
  };
  Batch<Entry, 72> batch;
};

// For sources that are computed in the same type as `dtype`.
Kernel<ConvertParams> ConvertKernel(DType dtype);

// Clears `finite` if an element is not. A chunk is a pack for each thread.
struct FiniteParams {
  struct Entry {
    const void* data;
    int64_t count;
    unsigned char dtype;
  };
  bool* finite;
  Batch<Entry, 120> batch;
};

Kernel<FiniteParams> FiniteKernel();

}  // namespace spool::internal::cuda
