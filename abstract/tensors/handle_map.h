// HandleMap: keeps a tensor for each of some others, for as long as something else holds those.
#pragma once

#include <spool/abstract/tensor.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

namespace spool::internal {

// Keys are compared by their handles. Any thread may use it.
class HandleMap {
 public:
  bool Contains(const Tensor& key) const {
    const std::lock_guard lock(mutex_);
    return entries_.contains(key.handle());
  }

  // Undefined if there is none.
  Tensor Find(const Tensor& key) const {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key.handle());
    return found != entries_.end() ? found->second.value : Tensor();
  }

  void Add(const Tensor& key, Tensor value = {}) {
    const std::lock_guard lock(mutex_);
    if (entries_.size() <= kFew || entries_.size() >= 2 * kept_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.first->unique(); });
      kept_ = entries_.size();
    }
    entries_.insert_or_assign(key.handle(), Entry{key, std::move(value)});
  }

  void Clear() {
    const std::lock_guard lock(mutex_);
    entries_.clear();
  }

 private:
  // With no more than these, dead keys are looked for at each addition.
  static constexpr size_t kFew = 32;

  struct Entry {
    Tensor key;
    Tensor value;
  };

  mutable std::mutex mutex_;
  std::unordered_map<const AbstractTensorHandle*, Entry> entries_;
  size_t kept_ = 0;
};

}  // namespace spool::internal
