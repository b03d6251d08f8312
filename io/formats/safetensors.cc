// A safetensors file is the size of its header in 8 bytes, that header in JSON, and the tensors' bytes with no gaps.
// An index is a JSON file whose "weight_map" names the shard of each tensor.
#include <spool/base/message.h>
#include <spool/io/formats/formats.h>
#include <spool/io/formats/json.h>
#include <spool/io/path.h>
#include <spool/io/tensor_file.h>

#include <absl/strings/str_format.h>

#include <algorithm>
#include <set>
#include <vector>

namespace spool {
namespace internal {
namespace {

using nlohmann::json;

constexpr const char* kMetadataKey = "__metadata__";
constexpr std::string_view kIndexSuffix = ".safetensors.index.json";

absl::Status CheckHeaderSize(uint64_t bytes) { return CheckSize("its header", bytes, kMaxHeaderBytes); }

// False unless `list` is one of sizes.
bool ReadSizes(const json& entry, const char* key, Dims& sizes) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) return false;
  for (const json& size : *list) {
    if (!size.is_number_unsigned() || size.get<uint64_t>() > INT64_MAX) return false;
    sizes.push_back(size.get<int64_t>());
  }
  return true;
}

absl::Status ReadEntry(const json& entry, StoredTensor& stored, Dims& offsets) {
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string() || !ReadSizes(entry, "shape", stored.shape) ||
      !ReadSizes(entry, "data_offsets", offsets) || offsets.size() != 2) {
    return absl::DataLossError("its entry in the header is damaged: it needs a dtype, a shape and two offsets");
  }
  const auto& name = dtype->get_ref<const std::string&>();
  const absl::Span<const StoredType> types = StoredTypes();
  stored.type = std::ranges::find(types, name, &StoredType::safetensors);
  if (name == "C64" || name == "C128") return ComplexError();
  if (stored.type == types.end()) {
    return absl::UnimplementedError(
        Text("Spool has nothing for the dtype ", Quoted(name), "; save it as bfloat16 or float32"));
  }
  SPOOL_RETURN_IF_ERROR(CheckShape(stored.shape));
  if (offsets[1] - offsets[0] == stored.bytes()) return absl::OkStatus();
  return absl::DataLossError(Text(name, stored.shape, " has ", stored.bytes(), " bytes, but its offsets are ", offsets,
                                  "; the file is damaged, so save it again"));
}

// Each is the first and last offset of a tensor, and its name.
absl::Status CheckLayout(std::vector<std::tuple<int64_t, int64_t, std::string>> spans, int64_t start, int64_t size) {
  const auto damaged = [](const auto&... why) {
    return absl::DataLossError(Text(why..., "; the file is damaged, so save it again"));
  };
  std::erase_if(spans, [](const auto& span) { return std::get<0>(span) == std::get<1>(span); });
  std::ranges::sort(spans);
  for (size_t i = 1; i < spans.size(); ++i) {
    if (std::get<0>(spans[i]) >= std::get<1>(spans[i - 1])) continue;
    return damaged("the offsets of ", Quoted(std::get<2>(spans[i - 1])), " and ", Quoted(std::get<2>(spans[i])),
                   " overlap");
  }
  int64_t end = 0;
  for (const auto& [first, last, name] : spans) {
    if (first > end) return damaged("no tensor has the ", first - end, " bytes before ", Quoted(name));
    end = last;
  }
  if (end > size - start) return CutOff(size, std::min(end, INT64_MAX - start) + start);
  return end == size - start ? absl::OkStatus() : damaged("no tensor has the last ", size - start - end, " bytes");
}

absl::Status WriteShard(const TensorMap& tensors, const std::string& path, const Metadata& metadata) {
  // With the widest elements first, every tensor is aligned.
  std::vector<const TensorMap::value_type*> order;
  for (const auto& entry : tensors) order.push_back(&entry);
  std::ranges::stable_sort(order, std::greater(), [](const auto* entry) { return SizeOf(entry->second.dtype()); });

  json header = json::object();
  if (!metadata.empty()) header[kMetadataKey] = metadata;
  int64_t offset = 0;
  for (const auto* entry : order) {
    const auto& [name, tensor] = *entry;
    const int64_t start = std::exchange(offset, offset + tensor.size() * SizeOf(tensor.dtype()));
    header[name] = {{"dtype", StoredTypeOf(tensor.dtype()).safetensors},
                    {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
                    {"data_offsets", {start, offset}}};
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  SPOOL_RETURN_IF_ERROR(CheckHeaderSize(text.size()));
  return ReplaceFile(path, [&](WritableFile& file) {
    SPOOL_RETURN_IF_ERROR(file.Append(LittleEndian(text.size(), 8) + text));
    for (const auto* entry : order) {
      const absl::StatusOr<std::string> bytes = BytesOf(entry->second);
      SPOOL_RETURN_IF_ERROR(bytes.ok() ? file.Append(*bytes) : bytes.status());
    }
    return absl::OkStatus();
  });
}

// Whether it can only be that of a file in the same folder.
bool IsPlainName(const std::string& name) {
  return name.find_first_of(std::string_view("/\\\0", 3)) == std::string::npos && !name.empty() && name != "." &&
         name != "..";
}

// The shards that an index names. Nothing, if there is no index.
absl::StatusOr<std::set<std::string>> ShardsNamedBy(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadWhole(path);
  if (!absl::IsNotFound(text.status())) SPOOL_RETURN_IF_ERROR(text.status());
  const json index = ParseJsonObject(text.value_or("")).value_or(json::object());
  std::set<std::string> names;
  for (const json& shard : index.value("weight_map", json())) {
    if (shard.is_string()) names.insert(shard.get<std::string>());
  }
  return names;
}

absl::Status WriteSharded(const TensorMap& tensors, const std::string& path, const SafetensorsOptions& options) {
  if (options.shard_bytes < 1) return Invalid("shard_bytes must be positive, but it is ", options.shard_bytes);
  std::vector<TensorMap> shards;
  int64_t total = 0;
  int64_t room = -1;
  for (const auto& entry : tensors) {
    const int64_t bytes = entry.second.size() * SizeOf(entry.second.dtype());
    if (bytes > room) {
      shards.emplace_back();
      room = options.shard_bytes;
    }
    shards.back().insert(entry);
    room -= bytes;
    total += bytes;
  }

  // Writing over the old index's shards could leave it with a mix of both, so the new ones have other names.
  const absl::StatusOr<std::set<std::string>> old = ShardsNamedBy(path);
  SPOOL_RETURN_IF_ERROR(old.status());
  const std::string stem = BaseName(path.substr(0, path.size() - kIndexSuffix.size()) + "-");
  if (!IsUtf8(stem)) return Invalid("the file's name is not UTF-8");
  const auto name_of = [&](size_t i, const char* tag) {
    return absl::StrFormat("%s%s%05d-of-%05d.safetensors", stem, tag, i + 1, shards.size());
  };
  const char* tag = old->contains(name_of(0, "")) ? "b-" : "";
  json index = {{"metadata", {{"total_size", total}}}, {"weight_map", json::object()}};
  std::set<std::string> unused = *old;
  for (size_t i = 0; i < shards.size(); ++i) {
    unused.erase(name_of(i, tag));
    SPOOL_RETURN_IF_ERROR(WriteShard(shards[i], SiblingPath(path, name_of(i, tag)), options.metadata));
    for (const auto& [name, tensor] : shards[i]) index["weight_map"][name] = name_of(i, tag);
  }
  const std::string text = index.dump(2) + "\n";
  SPOOL_RETURN_IF_ERROR(CheckHeaderSize(text.size()));
  SPOOL_RETURN_IF_ERROR(ReplaceFile(path, text));
  for (const std::string& name : unused) {
    const bool its_own = name.starts_with(stem) && name.ends_with(".safetensors") && IsPlainName(name);
    if (its_own) (*FindFileSystem(path))->Delete(SiblingPath(path, name)).IgnoreError();
  }
  return absl::OkStatus();
}

absl::Status WriteSafetensors(const TensorMap& tensors, const std::string& path, const SafetensorsOptions& options) {
  SPOOL_RETURN_IF_ERROR(CheckSavable(tensors));
  if (tensors.contains(kMetadataKey)) return Invalid("the format keeps the name ", kMetadataKey, " for itself");
  for (const auto& [key, value] : options.metadata) {
    if (!IsUtf8(key) || !IsUtf8(value)) return Invalid("the metadata ", Quoted(key), " is not UTF-8");
  }
  return path.ends_with(kIndexSuffix) ? WriteSharded(tensors, path, options)
                                      : WriteShard(tensors, path, options.metadata);
}

}  // namespace

absl::StatusOr<Catalogue> ReadSafetensors(const SharedFile& file) {
  const absl::StatusOr<std::string> size = file->Read(0, 8);
  SPOOL_RETURN_IF_ERROR(size.status());
  SPOOL_RETURN_IF_ERROR(CheckHeaderSize(LittleEndian(*size)));
  const absl::StatusOr<std::string> text = file->Read(8, static_cast<int64_t>(LittleEndian(*size)));
  SPOOL_RETURN_IF_ERROR(text.status());
  const absl::StatusOr<json> header = ParseJsonObject(*text);
  SPOOL_RETURN_IF_ERROR(header.status());

  const int64_t start = 8 + std::ssize(*text);
  Catalogue catalogue;
  std::vector<std::tuple<int64_t, int64_t, std::string>> spans;
  for (const auto& [name, entry] : header->items()) {
    if (name == kMetadataKey) {
      for (const auto& [key, value] : entry.items())
        catalogue.metadata[key] = value.is_string() ? value.get<std::string>() : value.dump();
      continue;
    }
    StoredTensor& stored = catalogue.tensors[name];
    Dims offsets;
    if (const absl::Status status = ReadEntry(entry, stored, offsets); !status.ok())
      return Prefixed(Quoted(name), status);
    stored.read = [file, start, first = offsets[0]](int64_t count) {
      return file->Read(count > 0 ? start + first : 0, count);
    };
    spans.emplace_back(offsets[0], offsets[1], name);
  }
  SPOOL_RETURN_IF_ERROR(CheckLayout(std::move(spans), start, file->size()));
  return catalogue;
}

absl::StatusOr<Catalogue> ReadShardIndex(const InputFile& file, const std::string& path) {
  SPOOL_RETURN_IF_ERROR(CheckHeaderSize(file.size()));
  const absl::StatusOr<std::string> text = file.Read(0, file.size());
  SPOOL_RETURN_IF_ERROR(text.status());
  const absl::StatusOr<json> index = ParseJsonObject(*text);
  SPOOL_RETURN_IF_ERROR(index.status());
  const auto map = index->find("weight_map");
  if (map == index->end() || !map->is_object())
    return Invalid("this is JSON, but no index of shards: it has no \"weight_map\"");

  const auto open = [&](const std::string& shard) -> absl::StatusOr<Catalogue> {
    if (!IsPlainName(shard)) return Invalid("it must be in the folder of the index");
    const absl::StatusOr<SharedFile> opened = InputFile::Open(SiblingPath(path, shard));
    SPOOL_RETURN_IF_ERROR(opened.status());
    const absl::StatusOr<std::string> start = CheckedStartOf(**opened);
    SPOOL_RETURN_IF_ERROR(start.status());
    if (start->starts_with("PK\3\4")) return PickleError();
    return ReadSafetensors(*opened);
  };
  Catalogue catalogue;
  std::map<std::string, Catalogue> shards;
  for (const auto& [name, value] : map->items()) {
    if (!value.is_string()) return absl::DataLossError(Text("the index names no shard for ", Quoted(name)));
    const auto& shard = value.get_ref<const std::string&>();
    if (!shards.contains(shard)) {
      absl::StatusOr<Catalogue> contents = open(shard);
      if (!contents.ok()) return Prefixed(Text("the shard ", Quoted(shard)), contents.status());
      catalogue.metadata.merge(contents->metadata);
      shards[shard] = *std::move(contents);
    }
    if (!catalogue.tensors.insert(shards[shard].tensors.extract(name)).inserted) {
      return absl::DataLossError(
          Text("the index puts ", Quoted(name), " in the shard ", Quoted(shard), ", which does not have it"));
    }
  }
  // What the index leaves out is not dropped.
  for (auto& [shard, rest] : shards) catalogue.tensors.merge(rest.tensors);
  return catalogue;
}

}  // namespace internal

absl::Status SaveSafetensors(const TensorMap& tensors, const std::string& path, const SafetensorsOptions& options) {
  return internal::ReportAbout("Save", path, internal::WriteSafetensors(tensors, path, options));
}

}  // namespace spool
