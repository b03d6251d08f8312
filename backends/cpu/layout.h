// In what order the arguments of a kernel lie in memory. Eager ops and compiled programs both follow this.
#pragma once

#include <spool/abstract/tensors/memory_order.h>
#include <spool/backends/cpu/kernel.h>
#include <spool/backends/device/around_axis.h>

namespace spool::internal {

inline Axes OrderOf(const StridedHandle& array) {
  return array.dense() ? Axes::Iota(array.shape().size()) : OrderOf(array.shape(), array.strides());
}

// That of the first of the arrays that fills `shape` without being broadcast, or else row-major.
Axes LeadingOrder(CpuKernelCall::Arrays arrays, const Shape& shape);

// For the `result` of reducing a map of the arrays along some axes of its `shape`.
Dims StridesOfReduction(CpuKernelCall::Arrays arrays, const Shape& shape, const Axes& axes, const Shape& result);

// Whether the array lies in that order with no gaps.
inline bool LiesIn(const StridedHandle& array, const Axes& order) {
  return AreDense(array.shape().Permuted(order), array.strides().Permuted(order));
}

// A shape around one of its axes, when those are in `order`.
AroundAxis AroundAxisIn(const Axes& order, const Shape& shape, int64_t axis);

struct KernelLayout {
  using Rule = Axes (*)(CpuKernelCall::Arrays inputs, Attrs attrs, const Shape& first_result);

  Rule order;
  // A bit for each input and each result that has that order and no gaps. One with fewer axes lacks the op's `axes`, or
  // its `axis`, or else the last. Other results are dense, and other inputs are as the kernel says.
  uint8_t inputs = 0;
  uint8_t results = 1;
  // Whether the order can be another than row-major when all the inputs are dense.
  bool reorders = false;
};

// The results follow the first input that is not broadcast: among those of their shape, or of the first input's.
extern const KernelLayout kLikeAnyInput;
extern const KernelLayout kLikeFirstInput;
// The same, for a kernel whose inputs must all lie so too.
extern const KernelLayout kAllLikeFirstInput;
// An update stays dense, so that a variable can take it in place. One of a broadcast follows its last input.
extern const KernelLayout kLikeUpdate;

// What a kernel's layout comes to for one call.
class Arrangement {
 public:
  Arrangement(const CpuKernel& kernel, CpuKernelCall::Arrays inputs, Attrs attrs, const Shape& first_result);

  // Whether input `i` can stay where it lies.
  bool Accepts(int i, const StridedHandle& input) const;
  // For a copy of input `i`, which may be one that only changes its dtype.
  Dims StridesOfCopy(int i, const StridedHandle& input) const;

  bool IsDense(int result) const { return !Has(results_, result) || row_major_; }
  Dims StridesOfResult(int i, const Shape& shape) const {
    return IsDense(i) ? DenseStrides(shape) : StridesIn(shape, OrderFor(shape));
  }

 private:
  static bool Has(uint8_t bits, int i) { return i < 8 && (bits >> i & 1) != 0; }
  Axes OrderFor(const Shape& shape) const;

  Attrs attrs_;
  bool takes_strides_;
  uint8_t inputs_ = 0;
  uint8_t results_ = 0;
  bool row_major_ = true;
  Axes order_;
};

}  // namespace spool::internal
