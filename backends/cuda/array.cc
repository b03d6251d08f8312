#include <spool/abstract/tensors/convert.h>
#include <spool/backends/cuda/array.h>

namespace spool::internal::cuda {

static_assert(View::kMaxAxes == kMaxRank);

Array::Array(const StridedHandle& handle)
    : data(handle.data()), dtype(handle.dtype()), shape(handle.shape()), strides(handle.strides()) {
  if (!isa<ImmediateHandle>(&handle)) return;
  const auto stored = [&]<class T>(T value) {
    ConvertElements(dtype, data, DTypeOf<T>(), &value, 1);
    return Number(value);
  };
  number = IsFloating(dtype) ? stored(double{}) : stored(int64_t{});
  data = nullptr;
}

int64_t Array::extent() const {
  int64_t last = 0;
  for (int axis = 0; axis < rank(); ++axis) last += (shape[axis] - 1) * std::abs(strides[axis]);
  return size() > 0 ? last + 1 : 0;
}

Array Array::Broadcast(const Shape& larger) const {
  Array result = *this;
  result.shape = larger;
  result.strides = BroadcastStrides(shape, strides, larger);
  return result;
}

Array Array::Permuted(const Axes& order) const {
  Array result = *this;
  result.shape = shape.Permuted(order);
  result.strides = strides.Permuted(order);
  return result;
}

Array Array::Transposed() const { return Permuted(Axes::Iota(rank() - 2).Then({rank() - 1, rank() - 2})); }

Array Array::Slice(int64_t axis, int64_t start, int64_t length, int64_t step) const {
  Array result = *this;
  result.shape[axis] = length;
  if (result.size() > 0 && data != nullptr) result.data = as<char>() + start * strides[axis] * SizeOf(dtype);
  if (length > 1) result.strides[axis] *= step;
  return result;
}

Array Array::AsReal() const {
  if (!IsComplex(dtype)) return *this;
  Array pairs(data, {RealDType(dtype), shape.Then(2)});
  for (int axis = 0; axis < rank(); ++axis) pairs.strides[axis] = 2 * strides[axis];
  return pairs;
}

Array::operator View() const {
  View view{.data = data,
            .real = 0,
            .whole = 0,
            .single = 0,
            .dtype = static_cast<unsigned char>(dtype),
            .element_bytes = static_cast<unsigned char>(SizeOf(dtype)),
            .axes = 0,
            .sizes = {1},
            .strides = {1}};
  if (number.has_value()) {
    view.real = number->ToDouble();
    number->Store(DType::kF32, &view.single);
    number->Store(DType::kI64, &view.whole);
  }
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    const int last = view.axes - 1;
    if (last >= 0 && strides[axis] == view.sizes[last] * view.strides[last]) {
      view.sizes[last] *= shape[axis];
    } else {
      view.sizes[view.axes] = shape[axis];
      view.strides[view.axes++] = strides[axis];
    }
  }
  if (view.axes == 0) view.axes = 1;
  return view;
}

}  // namespace spool::internal::cuda
