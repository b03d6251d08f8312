// LayerPath: where a layer lies in its model, such as "blocks.3.attention", for the sake of its errors.
#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

namespace spool::internal {

// A layer is a plain struct that does not know its parent. So each walk over a model leaves the paths behind, in its
// variables and in the entries of a Sequential. Any thread may use one.
class LayerPath {
 public:
  LayerPath() = default;
  LayerPath(const LayerPath& other) : text_(other.text()) {}
  LayerPath& operator=(const LayerPath&) = delete;

  // Null if no walk has come by.
  const char* text() const { return text_; }

  // A walk over only a part of the model changes nothing. What one walk finds in two places becomes "token or head".
  void Note(std::string_view path, uint64_t walk) const;

 private:
  mutable std::atomic<const char*> text_ = nullptr;
  mutable std::atomic<uint64_t> walk_ = 0;
};

}  // namespace spool::internal
