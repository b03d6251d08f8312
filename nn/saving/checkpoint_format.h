// What saving and loading a checkpoint agree on. docs/formats.md describes the file.
#pragma once

#include <spool/nn/checkpoint.h>
#include <spool/nn/saving/assignments.h>

#include <string>
#include <vector>

namespace spool::internal::checkpoint {

inline constexpr const char* kVersionKey = "spool_checkpoint_version";
inline constexpr const char* kVersion = "2";
// A key of the metadata is this and a tensor's name.
inline constexpr std::string_view kChecksumPrefix = "crc32:";
// The name of the number of ranks, and the ending of that of a tensor with a row for each.
inline constexpr const char* kRanks = "@ranks";

struct Entry : nn::RunPart::Entry {
  // `name`, unless it is the slot of a parameter that has a name.
  std::string key;
};

// Refuses a name that comes twice, and a slot that is not sharded as `ranks` would.
absl::StatusOr<std::vector<Entry>> EntriesOf(const nn::RunState& state, const Communicator& ranks);

// For a slot: what its name has before "state.".
std::string OwnerOf(const nn::RunPart::Entry& slot);

// Whether each of `values` differs among the ranks, which must all call it. One that is undefined does not.
absl::StatusOr<std::vector<bool>> WhichDiffer(absl::Span<const Tensor> values, const Communicator& ranks);

// Whether `tensor` has a part for each of `ranks`.
bool HasParts(const Tensor& tensor, const Communicator& ranks);

// Makes the tensors of a file of version 1 those that version 2 would have for `entries`.
void MigrateFromVersion1(const std::vector<Entry>& entries, Sources& sources);

}  // namespace spool::internal::checkpoint
