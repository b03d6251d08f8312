// A tensor as a file holds it, and how its bytes become a Tensor and back.
#pragma once

#include <spool/io/file_systems/file.h>
#include <spool/io/tensor_file.h>

#include <functional>
#include <map>
#include <string>

namespace spool::internal {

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
  // Starts to read the data.
  std::function<absl::StatusOr<ByteReader>()> open = {};
  // As InputFile::Map. Set only if the data is stored plainly, and aligned.
  std::function<std::shared_ptr<const void>()> map = {};
};

// What the header of a file says.
struct Catalogue {
  std::map<std::string, StoredTensor> tensors;
  Metadata metadata = {};
  // The arrays that Spool cannot hold, each with the reason.
  std::map<std::string, absl::Status> unreadable = {};
};

// Gives `sink` the elements, row-major and little-endian, in runs of whole elements that take little memory.
absl::Status WriteElements(const Tensor& tensor, ByteSink sink);
// The CRC-32 of those bytes.
absl::StatusOr<uint32_t> ChecksumOf(const Tensor& tensor);
// Refuses a tensor that has no value, and a name that is not UTF-8.
absl::Status CheckSavable(const TensorMap& tensors);

}  // namespace spool::internal
