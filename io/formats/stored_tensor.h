// A tensor as a file holds it, and how its bytes become a Tensor and back.
#pragma once

#include <spool/abstract/tensor.h>

#include <functional>
#include <map>
#include <string>

namespace spool {

using TensorMap = std::map<std::string, Tensor>;
using Metadata = std::map<std::string, std::string>;

namespace internal {

// The type of an element in a file. Some have no dtype of their own, and widen.
struct StoredType {
  const char* safetensors;
  // Without the byte order. Null if NumPy has none.
  const char* numpy;
  int64_t bytes;
  DType dtype;
};
// The first for each dtype is its own.
absl::Span<const StoredType> StoredTypes();
const StoredType& StoredTypeOf(DType dtype);

struct StoredTensor {
  TensorSpec spec() const { return {type->dtype, shape}; }
  int64_t bytes() const { return shape.Product() * type->bytes; }

  // The whole tensor, or else a vector of its first `count` elements in row-major order, on the current device.
  absl::StatusOr<Tensor> Load() const;
  absl::StatusOr<Tensor> LoadFirst(int64_t count) const;

  const StoredType* type = nullptr;
  Shape shape = {};
  bool column_major = false;
  bool big_endian = false;
  // Gives the first `count` bytes of the data.
  std::function<absl::StatusOr<std::string>(int64_t count)> read = {};
};

// What the header of a file says.
struct Catalogue {
  std::map<std::string, StoredTensor> tensors;
  Metadata metadata;
};

// The elements, row-major and little-endian.
absl::StatusOr<std::string> BytesOf(const Tensor& tensor);
// Refuses a tensor that has no value, and a name that is not UTF-8.
absl::Status CheckSavable(const TensorMap& tensors);

absl::Status ComplexError();

}  // namespace internal
}  // namespace spool
