// Shapes, lists of axes, and the pairing of a shape with a dtype.
#pragma once

#include <spool/abstract/dtype.h>

#include <absl/status/status.h>
#include <absl/types/span.h>

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <vector>

namespace spool {

// The most axes that a tensor can have, counting one for each Vmap around it.
inline constexpr int kMaxRank = 16;

// One integer for each axis, held inline. Entries past kMaxRank are dropped and leave the list `overflowed`, which
// every op refuses.
class Dims {
 public:
  // The member types are those of a standard container.
  using value_type = int64_t;
  using iterator = int64_t*;
  using const_iterator = const int64_t*;

  Dims() { std::memset(values_, 0, kHeadBytes); }
  // Makes a list from one number, or from any list of numbers.
  Dims(int64_t only) : Dims() { push_back(only); }
  Dims(std::initializer_list<int64_t> values) : Dims(absl::Span<const int64_t>(values.begin(), values.size())) {}
  Dims(const std::vector<int64_t>& values) : Dims(absl::Span<const int64_t>(values)) {}
  explicit Dims(absl::Span<const int64_t> values) : Dims() {
    for (const int64_t value : values) push_back(value);
  }
  Dims(const Dims& other) { CopyFrom(other); }
  Dims& operator=(const Dims& other) {
    if (this != &other) CopyFrom(other);
    return *this;
  }

  // `size` copies of `value`.
  static Dims Filled(int size, int64_t value);
  // 0, 1, ..., size - 1.
  static Dims Iota(int size);

  // The number of entries, and whether there are none.
  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  // Whether it was given more than kMaxRank entries.
  bool overflowed() const { return overflowed_; }
  // The entries, as in a standard container. Positions are not checked.
  int64_t operator[](int64_t i) const { return values_[i]; }
  int64_t& operator[](int64_t i) { return values_[i]; }
  int64_t back() const { return values_[size_ - 1]; }
  int64_t& back() { return values_[size_ - 1]; }
  const_iterator begin() const { return values_; }
  const_iterator end() const { return values_ + size_; }
  iterator begin() { return values_; }
  iterator end() { return values_ + size_; }

  // Appends an entry.
  void push_back(int64_t value) {
    if (size_ < kMaxRank) {
      values_[size_++] = value;
    } else {
      overflowed_ = true;
    }
  }

  // Whether any entry is `value`.
  bool Contains(int64_t value) const;
  // Wraps around if it is too large, which that of a tensor's shape never is.
  int64_t Product() const {
    uint64_t product = 1;
    for (const int64_t value : *this) product *= static_cast<uint64_t>(value);
    return static_cast<int64_t>(product);
  }

  // Changed copies. Positions must lie within the list.
  Dims First(int64_t count) const;
  Dims From(int64_t start) const;
  Dims With(int64_t position, int64_t value) const;
  Dims Without(int64_t position) const;
  Dims Then(const Dims& more) const;
  // Entry i is the one at order[i].
  Dims Permuted(const Dims& order) const;

  friend bool operator==(const Dims& a, const Dims& b) {
    if (a.size_ != b.size_) return false;
    for (int i = 0; i < a.size_; ++i) {
      if (a.values_[i] != b.values_[i]) return false;
    }
    return true;
  }

 private:
  // Most lists fit in the head, which is copied without a loop.
  static constexpr int kHead = 4;
  static constexpr size_t kHeadBytes = kHead * sizeof(int64_t);

  void CopyFrom(const Dims& other) {
    size_ = other.size_;
    overflowed_ = other.overflowed_;
    std::memcpy(values_, other.values_, kHeadBytes);
    if (size_ > kHead) CopyTailFrom(other);
  }
  void CopyTailFrom(const Dims& other);

  int size_ = 0;
  bool overflowed_ = false;
  int64_t values_[kMaxRank];
};

// The size of each axis, outermost first.
using Shape = Dims;
// Axes by number. In public functions, a negative one counts from the last.
using Axes = Dims;

// What is known of a tensor without its elements.
struct TensorSpec {
  // The type of the elements.
  DType dtype = DType::kF32;
  // The size of each axis.
  Shape shape;

  friend bool operator==(const TensorSpec&, const TensorSpec&) = default;
};

namespace internal {

// Refuses too many axes, negative sizes, and sizes whose product cannot be addressed.
absl::Status CheckShape(const Shape& shape);

// The steps between neighbours along each axis, in elements, for row-major storage with no gaps.
Dims DenseStrides(const Shape& shape);

// Whether `strides` give that storage. Those of axes of size 1, and of an empty tensor, do not matter.
bool AreDense(const Shape& shape, const Dims& strides);

}  // namespace internal

// "[2,3]" and "f32[2,3]".
std::string ToString(const Dims& dims);
std::string ToString(const TensorSpec& spec);
std::ostream& operator<<(std::ostream& out, const Dims& dims);
std::ostream& operator<<(std::ostream& out, const TensorSpec& spec);

}  // namespace spool
