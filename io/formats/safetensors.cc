// A safetensors file is the size of its header in 8 bytes, that header in JSON, and the tensors' bytes with no gaps.
#include <spool/base/message.h>
#include <spool/io/formats/formats.h>
#include <spool/io/formats/json.h>
#include <spool/io/tensor_file.h>

#include <algorithm>
#include <vector>

namespace spool {
namespace internal {
namespace {

using nlohmann::json;

constexpr const char* kMetadataKey = "__metadata__";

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
  if (stored.type == types.end()) {
    if (offsets[1] < offsets[0])
      return absl::DataLossError("its entry in the header is damaged: it ends before it starts");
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

absl::Status WriteSafetensors(const TensorMap& tensors, const std::string& path, const SafetensorsOptions& options) {
  SPOOL_RETURN_IF_ERROR(CheckSavable(tensors));
  if (tensors.contains(kMetadataKey)) return Invalid("the format keeps the name ", kMetadataKey, " for itself");
  for (const auto& [key, value] : options.metadata) {
    if (!IsUtf8(key) || !IsUtf8(value)) return Invalid("the metadata ", Quoted(key), " is not UTF-8");
  }
  if (path.ends_with(kIndexSuffix)) return WriteSharded(tensors, path, options);
  return ReplaceFile(path, [&](WritableFile& file) { return WriteSafetensorsTo(file, tensors, options.metadata); });
}

}  // namespace

absl::Status WriteSafetensorsTo(WritableFile& file, const TensorMap& tensors, const Metadata& metadata) {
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
  SPOOL_RETURN_IF_ERROR(file.Append(LittleEndian(text.size(), 8) + text));
  for (const auto* entry : order) {
    SPOOL_RETURN_IF_ERROR(WriteElements(entry->second, [&](std::string_view bytes) { return file.Append(bytes); }));
  }
  return absl::OkStatus();
}

absl::StatusOr<Catalogue> ReadSafetensors(const SharedFile& file, Reopen reopen) {
  if (!reopen) reopen = [file] { return file; };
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
    StoredTensor stored;
    Dims offsets;
    const absl::Status status = ReadEntry(entry, stored, offsets);
    if (!status.ok() && !absl::IsUnimplemented(status)) return Prefixed(Quoted(name), status);
    spans.emplace_back(offsets[0], offsets[1], name);
    if (!status.ok()) {
      catalogue.unreadable[name] = status;
      continue;
    }
    // The offsets of an empty tensor are not checked.
    stored.open = [reopen, start, first = stored.bytes() > 0 ? offsets[0] : 0]() -> absl::StatusOr<ByteReader> {
      absl::StatusOr<SharedFile> again = reopen();
      SPOOL_RETURN_IF_ERROR(again.status());
      return ReadingFrom(*std::move(again), start + first);
    };
    if (stored.bytes() > 0 && (start + static_cast<uint64_t>(offsets[0])) % stored.type->bytes == 0) {
      stored.map = [reopen, start, first = offsets[0], bytes = stored.bytes()] {
        const absl::StatusOr<SharedFile> again = reopen();
        return again.ok() ? (*again)->Map(start + first, bytes) : nullptr;
      };
    }
    catalogue.tensors[name] = std::move(stored);
  }
  SPOOL_RETURN_IF_ERROR(CheckLayout(std::move(spans), start, file->size()));
  return catalogue;
}

}  // namespace internal

absl::Status SaveSafetensors(const TensorMap& tensors, const std::string& path, const SafetensorsOptions& options) {
  return internal::ReportAbout("Save", path, internal::WriteSafetensors(tensors, path, options));
}

}  // namespace spool
