// ShardJournal: removes the shards that a sharded save makes useless, whether it succeeds, fails or is killed.
#pragma once

#include <spool/base/static_mutex.h>
#include <spool/io/file_systems/file.h>

#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace spool::internal {

// Whether `name` can only be that of a file in the same folder.
bool IsPlainName(const std::string& name);

// It notes the shards of the old index and of the new one. At its end, it deletes those of them that no index in the
// folder refers to.
//
// Where files can be locked, the notes are in a hidden file beside the index. Saves to that index then take turns, and
// the next one takes over the notes of one that was killed. Elsewhere only the saves of one process take turns.
class ShardJournal {
 public:
  explicit ShardJournal(std::string index) : index_(std::move(index)) {}
  ShardJournal(const ShardJournal&) = delete;
  ShardJournal& operator=(const ShardJournal&) = delete;
  ~ShardJournal();

  absl::Status Begin(const std::vector<std::string>& new_shards);
  // A local shard gets the owner, group and permissions of the old ones.
  absl::Status WriteShard(const std::string& name, absl::FunctionRef<absl::Status(WritableFile&)> write) const;

 private:
  void LockFile();
  void DeleteUnused();

  std::string index_;
  std::string model_;
  std::set<std::string> noted_;
  std::string path_;
  std::optional<NativeFile> file_;
  std::unique_lock<StaticMutex> turn_;
};

}  // namespace spool::internal
