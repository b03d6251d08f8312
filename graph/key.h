// Key: the bytes that tell one traced call, or one node, from another.
#pragma once

#include <spool/abstract/tensor.h>
#include <spool/abstract/tree.h>
#include <spool/base/pool.h>

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>
#include <type_traits>

namespace spool::internal {

class Key {
 public:
  std::string_view bytes() const { return {size_ <= kInline ? first_.data() : all_.data(), size_}; }

  // False if a struct had members that it could not see.
  bool complete() const { return complete_; }

  // Floats count by their bits, so 0 and -0 differ, and NaN equals itself.
  template <PlainLeaf T>
  void Add(const T& value) {
    if constexpr (std::is_convertible_v<T, std::string_view>) {
      Add(std::string_view(value).size());
      Append(value);
    } else if constexpr (std::is_same_v<T, long double>) {
      Add(static_cast<double>(value));
      Add(static_cast<double>(value - static_cast<double>(value)));
    } else {
      Append({reinterpret_cast<const char*>(&value), sizeof(value)});
    }
  }
  void Add(const Dims& dims) {
    Add(dims.size());
    for (const int64_t size : dims) Add(size);
  }

  void Add(UnlistedMembers) { complete_ = false; }

  // Each name is stored once, so its address tells it from the others.
  void Add(Device device) { Add(std::bit_cast<uintptr_t>(device)); }

  // Everything about `tree` but the elements of its tensors.
  template <class Tree>
  void AddTree(Tree& tree) {
    const auto add_tensor = [this](const Tensor& tensor) {
      // Whole words are quicker to compare just after they are written.
      Add(tensor.defined() ? int64_t{tensor.rank()} << 8 | static_cast<int64_t>(tensor.dtype()) : -1);
      for (const int64_t size : tensor.shape()) Add(size);
      Add(tensor.device());
    };
    WalkTree(tree, add_tensor, [this](const auto& plain) { this->Add(plain); });
  }

 private:
  // A compiled call on a tiny model would otherwise spend a tenth of its time here.
  void Append(std::string_view more) {
    if (size_ + more.size() > kInline) return AppendToAll(more);
    std::ranges::copy(more, first_.data() + size_);
    size_ += more.size();
  }
  void AppendToAll(std::string_view more);

  static constexpr size_t kInline = 160;

  // The bytes are in the first of these while they fit.
  std::array<char, kInline> first_;
  PooledVector<char> all_;
  size_t size_ = 0;
  bool complete_ = true;
};

// Whether two trees differ in nothing but their tensors.
template <class Tree>
bool SameStructure(Tree& a, Tree& b) {
  const auto structure = [](Tree& tree) {
    Key key;
    WalkTree(
        tree, [](const Tensor&) {}, [&](const auto& plain) { key.Add(plain); });
    return key;
  };
  return structure(a).bytes() == structure(b).bytes();
}

}  // namespace spool::internal
