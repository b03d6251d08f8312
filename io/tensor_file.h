// Files of named tensors: safetensors, whole or sharded, and NumPy's npy and npz.
#pragma once

#include <spool/abstract/tensor.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>

namespace spool {

namespace internal {
struct Catalogue;
}  // namespace internal

// Tensors by their names.
using TensorMap = std::map<std::string, Tensor>;
// The text that a safetensors file holds beside its tensors.
using Metadata = std::map<std::string, std::string>;

// Reads the header at once, and a tensor only when it is asked for. Several threads may use one.
//
// The format is told from the contents. For sharded safetensors, open the index file. The one tensor of an npy file is
// named by the file's stem. i16 and u16 become i32, and u32 and u64 become i64.
class TensorFile {
 public:
  // Reads the names and the specs, and none of the elements.
  static absl::StatusOr<TensorFile> Open(const std::string& path);

  // The dtype and shape of each tensor that can be read.
  std::map<std::string, TensorSpec> Specs() const;
  // Only safetensors has any.
  const Metadata& metadata() const;
  // The arrays that Spool cannot hold, such as strings, with the errors that reading them gives. Specs leaves them out.
  const std::map<std::string, absl::Status>& unreadable() const;

  // Reads one tensor. It is an error if there is none of that name.
  absl::StatusOr<Tensor> Read(const std::string& name) const;
  // A vector of the first `count` elements in row-major order, or of all if there are fewer.
  absl::StatusOr<Tensor> ReadFirst(const std::string& name, int64_t count) const;
  // For the library's own use: the elements where they lie in the file, or null if they must be read.
  std::shared_ptr<const void> Map(const std::string& name) const;

 private:
  TensorFile(std::string path, internal::Catalogue catalogue);
  absl::StatusOr<Tensor> ReadSome(const std::string& name, const int64_t* count) const;

  std::string path_;
  std::shared_ptr<const internal::Catalogue> catalogue_;
};

// All the tensors of such a file. One that is unreadable is an error.
absl::StatusOr<TensorMap> LoadTensors(const std::string& path);
// The tensor of a file that has only one, as npy does.
absl::StatusOr<Tensor> LoadTensor(const std::string& path);

// Each of these replaces a file in one step, once the new one is on the disk. If it fails, an older file stays whole.

struct SafetensorsOptions {
  // Hugging Face's libraries look for this entry.
  Metadata metadata = {{"format", "pt"}};
  // For a path that ends in ".safetensors.index.json": the most that one shard beside it holds, unless one tensor is
  // more.
  int64_t shard_bytes = int64_t{4} << 30;
};

// Writes one file, or shards if `path` is that of an index. If it fails, an older file stays whole.
absl::Status SaveSafetensors(const TensorMap& tensors, const std::string& path, const SafetensorsOptions& options = {});

// NumPy has no bf16, so these two write it as f32.
absl::Status SaveNpy(const Tensor& tensor, const std::string& path);

struct NpzOptions {
  // Whether the arrays are deflated.
  bool compress = false;
};

// Writes an archive that numpy.load opens. If it fails, an older file stays whole.
absl::Status SaveNpz(const TensorMap& tensors, const std::string& path, const NpzOptions& options = {});

}  // namespace spool
