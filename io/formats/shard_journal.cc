#include <spool/base/message.h>
#include <spool/base/platform/native_path.h>
#include <spool/base/static_mutex.h>
#include <spool/io/file_systems/local_file_system.h>
#include <spool/io/formats/json.h>
#include <spool/io/formats/shard_journal.h>
#include <spool/io/path.h>

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <functional>

namespace spool::internal {
namespace {

constinit StaticMutex unlocked_saves;

// The shards that the file at `path` names. None, if it is missing or no index.
absl::StatusOr<std::set<std::string>> ShardsNamedBy(FileSystem& files, const std::string& path) {
  std::set<std::string> names;
  const absl::StatusOr<FileInfo> info = files.Stat(path);
  if (info.ok() && (info->is_directory || info->size == 0 || info->size > kMaxHeaderBytes)) return names;
  const absl::StatusOr<std::string> text = info.ok() ? ReadWhole(path) : info.status();
  if (!absl::IsNotFound(text.status())) SPOOL_RETURN_IF_ERROR(text.status());
  if (!text.ok() || !absl::StrContains(*text, "weight_map")) return names;
  const nlohmann::json index = ParseJsonObject(*text).value_or(nlohmann::json::object());
  for (const nlohmann::json& shard : index.value("weight_map", nlohmann::json())) {
    if (shard.is_string()) names.insert(shard.get<std::string>());
  }
  return names;
}

// An index may also name a file that is useful without it.
bool IsShardName(const std::string& name) {
  return IsPlainName(name) && name.ends_with(".safetensors") && absl::StrContains(name, "-of-");
}

}  // namespace

bool IsPlainName(const std::string& name) {
  return name.find_first_of(std::string_view("/\\\0", 3)) == std::string::npos && !name.empty() && name != "." &&
         name != "..";
}

ShardJournal::~ShardJournal() {
  DeleteUnused();
  if (file_.has_value()) RemoveFile(path_);
}

void ShardJournal::LockFile() {
  const std::optional<std::string> local = LocalPath(index_);
  if (!local.has_value()) return;
  path_ = StagingPath(*local) + ".shards";
  // The save that had the lock removes its file.
  while (!file_.has_value()) {
    absl::StatusOr<NativeFile> file = NativeFile::OpenOrCreate(path_);
    if (!file.ok()) return;
    if (!file->Lock(/*wait=*/true).ok()) return void(RemoveFile(path_));
    if (file->IsAt(path_)) file_.emplace(*std::move(file));
  }
}

absl::Status ShardJournal::Begin(const std::vector<std::string>& new_shards) {
  const absl::StatusOr<FileSystem*> files = FindFileSystem(index_);
  SPOOL_RETURN_IF_ERROR(files.status());
  LockFile();
  if (file_.has_value()) {
    // The disk may need the room that a killed save took.
    for (const auto name : absl::StrSplit(ReadWhole(path_).value_or(""), '/')) noted_.emplace(name);
    DeleteUnused();
  } else {
    turn_ = std::unique_lock(unlocked_saves);
  }

  absl::StatusOr<std::set<std::string>> old = ShardsNamedBy(**files, index_);
  SPOOL_RETURN_IF_ERROR(old.status());
  model_ = !old->empty() && IsPlainName(*old->begin()) ? SiblingPath(index_, *old->begin()) : index_;
  noted_ = *std::move(old);
  noted_.insert(new_shards.begin(), new_shards.end());
  std::erase_if(noted_, std::not_fn(IsShardName));
  if (!file_.has_value()) return absl::OkStatus();
  SPOOL_RETURN_IF_ERROR(file_->Write("/" + absl::StrJoin(noted_, "/")));
  return file_->Sync();
}

absl::Status ShardJournal::WriteShard(const std::string& name,
                                      absl::FunctionRef<absl::Status(WritableFile&)> write) const {
  const std::string path = SiblingPath(index_, name);
  const std::optional<std::string> local = LocalPath(path);
  return local.has_value() ? ReplaceLocalFile(*local, LocalPath(model_).value_or(""), write) : ReplaceFile(path, write);
}

void ShardJournal::DeleteUnused() {
  std::set<std::string> unused = std::exchange(noted_, {});
  std::erase_if(unused, std::not_fn(IsShardName));
  if (unused.empty()) return;
  FileSystem& files = **FindFileSystem(index_);
  const std::string folder = SiblingPath(index_, "");
  for (const std::string& name : files.List(folder.empty() ? "." : folder).value_or(std::vector{BaseName(index_)})) {
    const bool may_be_index = absl::StrContains(name, "json") || absl::StrContains(name, "index");
    if (!may_be_index || IsShardName(name)) continue;
    // An index that cannot be read may need any of them.
    const absl::StatusOr<std::set<std::string>> used = ShardsNamedBy(files, SiblingPath(index_, name));
    if (!used.ok()) return;
    for (const std::string& shard : *used) unused.erase(shard);
  }
  for (const std::string& name : unused) {
    const std::string path = SiblingPath(index_, name);
    files.Delete(path).IgnoreError();
    if (const std::optional<std::string> local = LocalPath(path)) RemoveFile(StagingPath(*local));
  }
}

}  // namespace spool::internal
