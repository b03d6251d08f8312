// The readers of each format of tensor file. Their writers are in tensor_file.h.
#pragma once

#include <spool/io/file_systems/file.h>
#include <spool/io/formats/stored_tensor.h>

namespace spool::internal {

// Tells the format from the first bytes.
absl::StatusOr<Catalogue> ReadCatalogue(const std::string& path);

// If `reopen` is set, it gives the file for each later read, and `file` is not kept.
using Reopen = std::function<absl::StatusOr<SharedFile>()>;
absl::StatusOr<Catalogue> ReadSafetensors(const SharedFile& file, Reopen reopen = {});
absl::StatusOr<Catalogue> ReadShardIndex(const InputFile& file, const std::string& path);
absl::StatusOr<StoredTensor> ReadNpy(const SharedFile& file);
absl::StatusOr<Catalogue> ReadNpz(const SharedFile& file);

// The two ways of writing safetensors, for tensors that have passed CheckSavable.
absl::Status WriteSafetensorsTo(WritableFile& file, const TensorMap& tensors, const Metadata& metadata);
inline constexpr std::string_view kIndexSuffix = ".safetensors.index.json";
absl::Status WriteSharded(const TensorMap& tensors, const std::string& path, const SafetensorsOptions& options);

// The first bytes. It refuses the files that are often taken for tensor files, and says what to do.
absl::StatusOr<std::string> CheckedStartOf(const InputFile& file);
absl::Status PickleError();

}  // namespace spool::internal
