// The readers of each format of tensor file. Their writers are in tensor_file.h.
#pragma once

#include <spool/io/file_systems/file.h>
#include <spool/io/formats/stored_tensor.h>

namespace spool::internal {

using SharedFile = std::shared_ptr<const InputFile>;

// Tells the format from the first bytes.
absl::StatusOr<Catalogue> ReadCatalogue(const std::string& path);

absl::StatusOr<Catalogue> ReadSafetensors(const SharedFile& file);
absl::StatusOr<Catalogue> ReadShardIndex(const InputFile& file, const std::string& path);
absl::StatusOr<StoredTensor> ReadNpy(const SharedFile& file);
absl::StatusOr<Catalogue> ReadNpz(const SharedFile& file);

// The first bytes. It refuses the files that are often taken for tensor files, and says what to do.
absl::StatusOr<std::string> CheckedStartOf(const InputFile& file);
absl::Status PickleError();

}  // namespace spool::internal
