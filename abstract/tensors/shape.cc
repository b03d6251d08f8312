#include <spool/abstract/shape.h>
#include <spool/base/message.h>

#include <absl/strings/str_join.h>

#include <algorithm>
#include <ostream>

namespace spool {

Dims Dims::Filled(int size, int64_t value) {
  Dims result;
  for (int i = 0; i < size; ++i) result.push_back(value);
  return result;
}

Dims Dims::Iota(int size) {
  Dims result;
  for (int i = 0; i < size; ++i) result.push_back(i);
  return result;
}

bool Dims::Contains(int64_t value) const { return std::find(begin(), end(), value) != end(); }

Dims Dims::First(int64_t count) const { return Dims(absl::MakeConstSpan(begin(), begin() + count)); }

Dims Dims::From(int64_t start) const { return Dims(absl::MakeConstSpan(begin() + start, end())); }

Dims Dims::With(int64_t position, int64_t value) const {
  Dims result = *this;
  result[position] = value;
  return result;
}

Dims Dims::Without(int64_t position) const { return First(position).Then(From(position + 1)); }

Dims Dims::Then(const Dims& more) const {
  Dims result = *this;
  for (const int64_t value : more) result.push_back(value);
  result.overflowed_ |= more.overflowed_;
  return result;
}

Dims Dims::Permuted(const Dims& order) const {
  Dims result;
  for (const int64_t position : order) result.push_back(values_[position]);
  return result;
}

void Dims::CopyTailFrom(const Dims& other) { std::copy(other.begin() + kHead, other.end(), begin() + kHead); }

absl::Status internal::CheckShape(const Shape& shape) {
  // Leaves room to count the bytes of any dtype in a size_t, and to add two sizes.
  constexpr int64_t kMaxElements = sizeof(size_t) == 8 ? int64_t{1} << 56 : (1 << 28) - 1;
  if (shape.overflowed()) return internal::Invalid("a tensor can have at most ", kMaxRank, " axes");
  int64_t product = 1;
  for (const int64_t size : shape) {
    if (size < 0) return internal::Invalid("the shape ", shape, " has a negative size");
    // An empty axis counts as 1, so that the strides of an empty tensor are in range too.
    const int64_t factor = std::max<int64_t>(size, 1);
    const bool overflows = (product | factor) >> 31 != 0 && factor > kMaxElements / product;
    product = overflows ? INT64_MAX : product * factor;
    if (product > kMaxElements) return internal::Invalid("the shape ", shape, " has too many elements");
  }
  return absl::OkStatus();
}

Dims internal::DenseStrides(const Shape& shape) {
  Dims strides = shape;
  int64_t step = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = step;
    step *= shape[axis];
  }
  return strides;
}

bool internal::AreDense(const Shape& shape, const Dims& strides) {
  bool dense = true;
  int64_t step = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    dense &= shape[axis] == 1 || strides[axis] == step;
    step *= shape[axis];
  }
  return dense || step == 0;
}

std::string ToString(const Dims& dims) {
  return internal::Text("[", absl::StrJoin(dims, ","), dims.overflowed() ? ",...]" : "]");
}

std::string ToString(const TensorSpec& spec) { return internal::Text(spec.dtype, spec.shape); }

std::ostream& operator<<(std::ostream& out, const Dims& dims) { return out << ToString(dims); }

std::ostream& operator<<(std::ostream& out, const TensorSpec& spec) { return out << ToString(spec); }

}  // namespace spool
