// Sorting along an axis. Equal elements keep their order, and NaN counts as the greatest.
#pragma once

#include <spool/abstract/tensor.h>

#include <cstdint>
#include <tuple>

namespace spool {

struct SortOptions {
  // The axis that is sorted.
  int64_t axis = -1;
  // Whether the greatest comes first.
  bool descending = false;
};

// The elements of `x`, in order along one axis.
Tensor Sort(const Tensor& x, const SortOptions& options = {});
// The i64 indices that would sort `x`.
Tensor ArgSort(const Tensor& x, const SortOptions& options = {});

// What TopK gives.
struct TopKResult {
  // The elements that were chosen.
  Tensor values;
  // Their i64 positions along the axis.
  Tensor indices;

  auto Fields() { return std::tie(values, indices); }
};

// The `k` greatest entries along `axis`, in descending order, and their i64 positions.
TopKResult TopK(const Tensor& x, int64_t k, int64_t axis = -1);

}  // namespace spool
