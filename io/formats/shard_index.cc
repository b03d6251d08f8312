// An index is a JSON file whose "weight_map" names the safetensors file beside it that has each tensor.
#include <spool/base/message.h>
#include <spool/io/formats/formats.h>
#include <spool/io/formats/json.h>
#include <spool/io/formats/shard_journal.h>
#include <spool/io/path.h>

#include <absl/strings/str_format.h>

#include <random>
#include <vector>

namespace spool::internal {
namespace {

using nlohmann::json;

// These many shards of an index stay open, and so outlast a later save. A process has few descriptors.
constexpr size_t kMaxOpenShards = 64;

std::vector<TensorMap> Partition(const TensorMap& tensors, int64_t shard_bytes) {
  std::vector<TensorMap> shards;
  int64_t room = -1;
  for (const auto& entry : tensors) {
    const int64_t bytes = entry.second.size() * SizeOf(entry.second.dtype());
    if (bytes > room) {
      shards.emplace_back();
      room = shard_bytes;
    }
    shards.back().insert(entry);
    room -= bytes;
  }
  return shards;
}

absl::StatusOr<Catalogue> ReadShard(const std::string& path, bool keep_open) {
  const absl::StatusOr<SharedFile> file = InputFile::Open(path);
  SPOOL_RETURN_IF_ERROR(file.status());
  const absl::StatusOr<std::string> start = CheckedStartOf(**file);
  SPOOL_RETURN_IF_ERROR(start.status());
  if (start->starts_with("PK\3\4")) return PickleError();
  if (keep_open || (*file)->version().empty()) return ReadSafetensors(*file);
  return ReadSafetensors(*file, [path, version = (*file)->version()]() -> absl::StatusOr<SharedFile> {
    absl::StatusOr<SharedFile> again = InputFile::Open(path);
    if (again.ok() ? (*again)->version() == version : !absl::IsNotFound(again.status())) return again;
    return absl::AbortedError("its shard has changed since the index was opened; open that again");
  });
}

}  // namespace

absl::Status WriteSharded(const TensorMap& tensors, const std::string& path, const SafetensorsOptions& options) {
  if (options.shard_bytes < 1) return Invalid("shard_bytes must be positive, but it is ", options.shard_bytes);
  const std::string stem = BaseName(path.substr(0, path.size() - kIndexSuffix.size()) + "-");
  if (!IsUtf8(stem)) return Invalid("the file's name is not UTF-8");

  // Each save has names of its own, so it writes over nothing that any index refers to.
  const std::vector<TensorMap> shards = Partition(tensors, options.shard_bytes);
  std::random_device random;
  const std::string tag = absl::StrFormat("%08x%04x", random(), random() & 0xFFFF);
  std::vector<std::string> names;
  json index = {{"weight_map", json::object()}};
  int64_t total = 0;
  for (const TensorMap& shard : shards) {
    names.push_back(absl::StrFormat("%s%s-%05d-of-%05d.safetensors", stem, tag, names.size() + 1, shards.size()));
    for (const auto& [name, tensor] : shard) {
      index["weight_map"][name] = names.back();
      total += tensor.size() * SizeOf(tensor.dtype());
    }
  }
  index["metadata"] = {{"total_size", total}};
  const std::string text = index.dump(2) + "\n";
  SPOOL_RETURN_IF_ERROR(CheckSize("its header", text.size(), kMaxHeaderBytes));

  ShardJournal journal(path);
  SPOOL_RETURN_IF_ERROR(journal.Begin(names));
  for (size_t i = 0; i < shards.size(); ++i) {
    SPOOL_RETURN_IF_ERROR(journal.WriteShard(
        names[i], [&](WritableFile& file) { return WriteSafetensorsTo(file, shards[i], options.metadata); }));
  }
  return ReplaceFile(path, text);
}

absl::StatusOr<Catalogue> ReadShardIndex(const InputFile& file, const std::string& path) {
  SPOOL_RETURN_IF_ERROR(CheckSize("its header", file.size(), kMaxHeaderBytes));
  const absl::StatusOr<std::string> text = file.Read(0, file.size());
  SPOOL_RETURN_IF_ERROR(text.status());
  const absl::StatusOr<json> index = ParseJsonObject(*text);
  SPOOL_RETURN_IF_ERROR(index.status());
  const auto map = index->find("weight_map");
  if (map == index->end() || !map->is_object())
    return Invalid("this is JSON, but no index of shards: it has no \"weight_map\"");

  Catalogue catalogue;
  std::map<std::string, Catalogue> shards;
  for (const auto& [name, value] : map->items()) {
    if (!value.is_string()) return absl::DataLossError(Text("the index names no shard for ", Quoted(name)));
    const auto& shard = value.get_ref<const std::string&>();
    if (!shards.contains(shard)) {
      const std::string subject = Text("the shard ", Quoted(shard));
      if (!IsPlainName(shard)) return Invalid(subject, ": it must be in the folder of the index");
      absl::StatusOr<Catalogue> contents = ReadShard(SiblingPath(path, shard), shards.size() < kMaxOpenShards);
      if (absl::IsNotFound(contents.status())) {
        // A save may have replaced the index just now. Otherwise NotFound would be taken as the sign to start afresh.
        const absl::StatusOr<SharedFile> latest = InputFile::Open(path);
        if (latest.ok() && (*latest)->version() != file.version()) return ReadShardIndex(**latest, path);
        return absl::DataLossError(Text(subject, " is missing: ", contents.status().message()));
      }
      if (!contents.ok()) return Prefixed(subject, contents.status());
      catalogue.metadata.merge(contents->metadata);
      shards[shard] = *std::move(contents);
    }
    if (!catalogue.tensors.insert(shards[shard].tensors.extract(name)).inserted &&
        !shards[shard].unreadable.contains(name)) {
      return absl::DataLossError(
          Text("the index puts ", Quoted(name), " in the shard ", Quoted(shard), ", which does not have it"));
    }
  }
  // What the index leaves out is not dropped.
  for (auto& [shard, rest] : shards) {
    catalogue.tensors.merge(rest.tensors);
    catalogue.unreadable.merge(rest.unreadable);
  }
  return catalogue;
}

}  // namespace spool::internal
