#include <spool/backends/cpu/layout.h>
#include <spool/ops/attributes.h>

#include <algorithm>

namespace spool::internal {
namespace {

Axes OrderOfAnyInput(CpuKernelCall::Arrays inputs, Attrs, const Shape& result) { return LeadingOrder(inputs, result); }

Axes OrderOfFirstInput(CpuKernelCall::Arrays inputs, Attrs, const Shape&) { return OrderOf(*inputs[0]); }

Axes OrderOfUpdate(CpuKernelCall::Arrays inputs, Attrs, const Shape& result) {
  return IsBroadcast(result, inputs[0]->strides()) ? OrderOf(*inputs.back()) : Axes::Iota(result.size());
}

}  // namespace

constinit const KernelLayout kLikeAnyInput{OrderOfAnyInput};
constinit const KernelLayout kLikeFirstInput{OrderOfFirstInput};
constinit const KernelLayout kAllLikeFirstInput{.order = OrderOfFirstInput, .inputs = UINT8_MAX};
constinit const KernelLayout kLikeUpdate{OrderOfUpdate};

Axes LeadingOrder(CpuKernelCall::Arrays arrays, const Shape& shape) {
  const int64_t size = shape.Product();
  for (const StridedHandle* array : arrays) {
    if (array->size() != size) continue;
    if (array->dense()) break;
    const Dims strides = BroadcastStrides(*array, shape);
    if (!IsBroadcast(shape, strides)) return OrderOf(shape, strides);
  }
  return Axes::Iota(shape.size());
}

Dims StridesOfReduction(CpuKernelCall::Arrays arrays, const Shape& shape, const Axes& axes, const Shape& result) {
  const Axes order = LeadingOrder(arrays, shape);
  return StridesIn(result, result.size() == shape.size() ? order : OrderWithout(order, axes));
}

AroundAxis AroundAxisIn(const Axes& order, const Shape& shape, int64_t axis) {
  return {shape.Permuted(order), std::ranges::find(order, axis) - order.begin()};
}

Arrangement::Arrangement(const CpuKernel& kernel, CpuKernelCall::Arrays inputs, Attrs attrs, const Shape& first_result)
    : attrs_(attrs), takes_strides_(kernel.takes_strides) {
  const KernelLayout* layout = kernel.layout;
  if (layout == nullptr || (!layout->reorders && std::ranges::all_of(inputs, &StridedHandle::dense))) return;
  inputs_ = layout->inputs;
  results_ = layout->results;
  order_ = layout->order(inputs, attrs, first_result);
  row_major_ = std::ranges::is_sorted(order_);
}

Axes Arrangement::OrderFor(const Shape& shape) const {
  if (shape.size() == order_.size()) return order_;
  if (attrs_.Find(attr::kAxes) != nullptr) return OrderWithout(order_, attrs_[attr::kAxes]);
  return OrderWithout(order_, attrs_.Find(attr::kAxis) != nullptr ? attrs_[attr::kAxis] : order_.size() - 1);
}

bool Arrangement::Accepts(int i, const StridedHandle& input) const {
  if (!Has(inputs_, i)) return takes_strides_ || input.dense();
  return row_major_ ? input.dense() : LiesIn(input, OrderFor(input.shape()));
}

Dims Arrangement::StridesOfCopy(int i, const StridedHandle& input) const {
  if (Has(inputs_, i)) return StridesIn(input.shape(), OrderFor(input.shape()));
  return takes_strides_ ? StridesIn(input.shape(), OrderOf(input)) : DenseStrides(input.shape());
}

}  // namespace spool::internal
