// SmallVector: the list that holds an operation's inputs and attributes.
#pragma once

#include <spool/base/pool.h>

#include <cstddef>
#include <memory>
#include <utility>

namespace spool::internal {

// Keeps its first kInline elements in itself, and more in the pool. Unlike absl::InlinedVector it reaches them without
// a branch, which is worth a tenth of the time of a small op.
template <class T, size_t kInline>
class SmallVector {
 public:
  using value_type = T;

  SmallVector() {}  // NOLINT(modernize-use-equals-default): that would let `{}` zero the inline storage.
  // Default-initialises the elements, which is much quicker than zeroing large ones.
  explicit SmallVector(size_t size) {
    reserve(size);
    std::uninitialized_default_construct_n(data_, size);
    size_ = size;
  }
  SmallVector(const SmallVector&) = delete;
  SmallVector& operator=(const SmallVector&) = delete;
  ~SmallVector() {
    clear();
    FreeStorage();
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }

  // The arguments must not refer to an element.
  template <class... Args>
  T& emplace_back(Args&&... args) {
    if (size_ == capacity_) [[unlikely]] {
      Grow(2 * capacity_);
    }
    T* added = new (data_ + size_) T(std::forward<Args>(args)...);
    ++size_;
    return *added;
  }

  void reserve(size_t capacity) {
    if (capacity > capacity_) Grow(capacity);
  }

  void clear() {
    std::destroy(begin(), end());
    size_ = 0;
  }

 private:
#ifdef __GNUC__
  [[gnu::noinline]]
#endif
  void
  Grow(size_t capacity) {
    T* larger = PoolAllocator<T>().allocate(capacity);
    std::uninitialized_move(begin(), end(), larger);
    std::destroy(begin(), end());
    FreeStorage();
    data_ = larger;
    capacity_ = capacity;
  }

  void FreeStorage() {
    if (capacity_ > kInline) PoolAllocator<T>().deallocate(data_, capacity_);
  }

  T* data_ = reinterpret_cast<T*>(inline_);
  size_t size_ = 0;
  size_t capacity_ = kInline;
  alignas(T) std::byte inline_[sizeof(T[kInline])];
};

}  // namespace spool::internal
