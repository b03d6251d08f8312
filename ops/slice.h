// Functions that cut tensors along an axis, and join them. The parts share the memory of the whole.
#pragma once

#include <spool/abstract/attribute.h>
#include <spool/abstract/tensor.h>

#include <absl/types/span.h>

#include <cstdint>
#include <vector>

namespace spool {

// Every `step`th entry along `axis`, from `start` up to but not including `stop`. As in Python, a negative bound
// counts from the end, and one past either end stops there. The step must be positive.
Tensor Slice(const Tensor& x, int64_t axis, int64_t start, int64_t stop, int64_t step = 1);

// A part of one axis.
struct Range {
  // The range runs from `start` up to, but not including, `stop`.
  int64_t start = 0;
  int64_t stop = INT64_MAX;
  // The distance from one entry to the next.
  int64_t step = 1;
};

// The same along each of the first ranges.size() axes:  Slice(x, {{1, 3}, {}, {.step = 2}}).
Tensor Slice(const Tensor& x, absl::Span<const Range> ranges);

// `x` with `update`, of the same dtype, in place of that slice. It broadcasts to the slice's shape. If `x` is
// given up with std::move, and nothing else refers to it, it is written in place.
Tensor UpdateSlice(Tensor x, absl::Span<const Range> ranges, const Tensor& update);

// Entry `index` along `axis`, without that axis. A negative index counts from the end.
Tensor Select(const Tensor& x, int64_t axis, int64_t index);

// One part for each of `sizes`, which must add up to the size of `axis`. On failure every part carries the error.
std::vector<Tensor> Split(const Tensor& x, absl::Span<const int64_t> sizes, int64_t axis = 0);
// The same into `parts`, which has one place for each size.
void Split(const Tensor& x, absl::Span<const int64_t> sizes, int64_t axis, absl::Span<Tensor> parts);

// Each entry along `axis`, without that axis. Its gradient costs far less than that of a Select for each.
std::vector<Tensor> Unstack(const Tensor& x, int64_t axis = 0);
void Unstack(const Tensor& x, int64_t axis, absl::Span<Tensor> parts);

// Joins tensors whose shapes differ only along `axis`, promoting them to one dtype. One of shape [0] fits any.
Tensor Concat(absl::Span<const Tensor> parts, int64_t axis = 0);
// Joins tensors of one shape along a new axis.
Tensor Stack(absl::Span<const Tensor> parts, int64_t axis = 0);

namespace internal {

// The slice of `x` that an UpdateSlice op with these attributes replaces by an update of the shape `part`.
Tensor UpdatedPart(Tensor x, const Shape& part, Attrs attrs);

// The size of a part of a Split, by its attribute `sizes`.
inline int64_t SizeOfPart(const Dims& sizes, int64_t part) { return part < sizes.size() ? sizes[part] : sizes.back(); }

}  // namespace internal
}  // namespace spool
