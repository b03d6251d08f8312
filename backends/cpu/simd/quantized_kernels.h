// The inner loops of products with 8-bit weights.
#pragma once

#include <spool/backends/cpu/instruction_set.h>

#include <cstdint>

namespace spool::internal {

// Both arrays are dense.
struct QuantizedRows {
  QuantizedRows Part(int64_t first, int64_t count) const {
    return {codes + first * columns, scales + first * groups, count, columns, groups, group_size};
  }

  const int8_t* codes;
  const float* scales;
  int64_t rows;
  int64_t columns;
  int64_t groups;
  int64_t group_size;
};

struct QuantizedKernels {
  // Sets y[i] to the dot product of row i with x.
  void (*dot)(const QuantizedRows& weights, const float* x, float* y);
  void (*widen)(const QuantizedRows& weights, float* wide);
};

void AddQuantizedLoops(InstructionSet set, QuantizedKernels& kernels);

}  // namespace spool::internal
