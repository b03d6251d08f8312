// An npy file is a magic string, a version, the size of its header, that header as a Python dict, and the elements. An
// npz file is a zip archive of them.
#include <spool/abstract/tensors/convert.h>
#include <spool/base/message.h>
#include <spool/io/formats/formats.h>
#include <spool/io/formats/zip.h>
#include <spool/io/tensor_file.h>

#include <absl/strings/str_join.h>

#include <algorithm>
#include <charconv>
#include <optional>

namespace spool {
namespace internal {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr int64_t kMaxNpyHeaderBytes = 1 << 20;

using OpenAt = std::function<absl::StatusOr<ByteReader>(int64_t offset)>;

// Reads {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class NpyHeader {
 public:
  explicit NpyHeader(std::string_view text) : rest_(text) {}

  absl::Status Parse(StoredTensor& stored) {
    const absl::Status damaged = absl::DataLossError("the file is damaged: its npy header is not as NumPy writes one");
    std::optional<std::string_view> descr;
    bool has_order = false;
    bool has_shape = false;
    if (!Take("{")) return damaged;
    while (!Take("}")) {
      const std::optional<std::string_view> key = String();
      if (!key.has_value() || !Take(":")) return damaged;
      if (key == "descr" && Take("["))
        return absl::UnimplementedError("it is a structured array; save each field as an array of its own");
      const bool read = key == "descr" ? !descr.has_value() && (descr = String()).has_value()
                        : key == "fortran_order"
                            ? !std::exchange(has_order, true) && ((stored.column_major = Take("True")) || Take("False"))
                            : key == "shape" && !std::exchange(has_shape, true) && Tuple(stored.shape);
      if (!read) return damaged;
      Take(",");
    }
    if (!descr.has_value() || !has_order || !has_shape) return damaged;
    SPOOL_RETURN_IF_ERROR(CheckShape(stored.shape));
    return SetType(*descr, stored);
  }

 private:
  static absl::Status SetType(std::string_view descr, StoredTensor& stored) {
    stored.big_endian = descr.starts_with('>');
    const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
    stored.type = std::find_if(StoredTypes().begin(), StoredTypes().end(),
                               [&](const StoredType& type) { return type.numpy != nullptr && code == type.numpy; });
    if (stored.type != StoredTypes().end()) return absl::OkStatus();
    if (code.starts_with('O')) {
      return absl::UnimplementedError(
          "it is an object array, which is a pickle, and only Python can read one. There, give it a numeric dtype with "
          "astype, and save it again");
    }
    return absl::UnimplementedError(Text("Spool has nothing for the dtype ", Quoted(descr),
                                         "; give it a numeric dtype of up to 64 bits with astype, or leave it out"));
  }

  bool Take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::optional<std::string_view> String() {
    const size_t end = Take("'") ? rest_.find('\'') : (Take("\"") ? rest_.find('"') : std::string_view::npos);
    if (end == std::string_view::npos) return std::nullopt;
    return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
  }

  bool Tuple(Shape& shape) {
    if (!Take("(")) return false;
    for (bool separated = true; !Take(")"); separated = Take(",")) {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || !separated) return false;
      rest_.remove_prefix(end - rest_.data());
      shape.push_back(size);
      Take("L");  // Python 2 wrote it after a long integer.
    }
    return true;
  }

  std::string_view rest_;
};

absl::StatusOr<StoredTensor> ReadArray(int64_t size, const OpenAt& open) {
  const auto read = [&](int64_t offset, int64_t count) -> absl::StatusOr<std::string> {
    const absl::StatusOr<ByteReader> reader = open(offset);
    SPOOL_RETURN_IF_ERROR(reader.status());
    std::string bytes(count, '\0');
    SPOOL_RETURN_IF_ERROR((*reader)(absl::MakeSpan(bytes)));
    return bytes;
  };
  constexpr int64_t kStartBytes = 12;
  const absl::StatusOr<std::string> start = read(0, std::min(size, kStartBytes));
  SPOOL_RETURN_IF_ERROR(start.status());
  if (!start->starts_with(kNpyMagic)) return absl::UnimplementedError("it is not an npy file");
  if (size < kStartBytes) return CutOff(size, kStartBytes);
  const int version = static_cast<unsigned char>((*start)[6]);
  if (version < 1 || version > 3)
    return absl::UnimplementedError(Text("it is of npy version ", version, ", and Spool reads 1 to 3"));
  const int64_t size_bytes = version == 1 ? 2 : 4;
  const auto header_bytes = static_cast<int64_t>(LittleEndian(start->substr(8, size_bytes)));
  SPOOL_RETURN_IF_ERROR(CheckSize("its header", header_bytes, kMaxNpyHeaderBytes));
  const absl::StatusOr<std::string> header = read(8 + size_bytes, header_bytes);
  SPOOL_RETURN_IF_ERROR(header.status());

  StoredTensor stored;
  SPOOL_RETURN_IF_ERROR(NpyHeader(*header).Parse(stored));
  const int64_t data = 8 + size_bytes + header_bytes;
  if (stored.bytes() > size - data) return CutOff(size, data + stored.bytes());
  if (stored.bytes() < size - data)
    return Invalid("it goes on after the data of ", stored.spec(), "; save several arrays with numpy.savez");
  stored.open = [open, data] { return open(data); };
  return stored;
}

DType NpyDType(const Tensor& tensor) { return tensor.dtype() == DType::kBF16 ? DType::kF32 : tensor.dtype(); }

std::string NpyPreamble(const Tensor& tensor) {
  const DType dtype = NpyDType(tensor);
  std::string header = Text("{'descr': '", SizeOf(dtype) == 1 ? "|" : "<", StoredTypeOf(dtype).numpy,
                            "', 'fortran_order': False, 'shape': (", absl::StrJoin(tensor.shape(), ", "),
                            tensor.rank() == 1 ? ",), }" : "), }");
  // The elements start at a multiple of 64.
  header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');
  return Text(kNpyMagic, LittleEndian(1, 2), LittleEndian(header.size(), 2), header);
}

absl::Status WriteNpy(const Tensor& tensor, ByteSink sink) {
  SPOOL_RETURN_IF_ERROR(sink(NpyPreamble(tensor)));
  if (NpyDType(tensor) == tensor.dtype()) return WriteElements(tensor, sink);
  std::string widened;
  return WriteElements(tensor, [&](std::string_view bytes) {
    const int64_t count = std::ssize(bytes) / SizeOf(tensor.dtype());
    widened.resize(count * SizeOf(NpyDType(tensor)));
    ConvertElements(tensor.dtype(), bytes.data(), NpyDType(tensor), widened.data(), count);
    return sink(widened);
  });
}

absl::Status WriteNpz(const TensorMap& tensors, const std::string& path, const NpzOptions& options) {
  SPOOL_RETURN_IF_ERROR(CheckSavable(tensors));
  return ReplaceFile(path, [&](WritableFile& file) {
    ZipWriter zip(file, options.compress);
    for (const auto& entry : tensors) {
      const Tensor& tensor = entry.second;
      const int64_t size = std::ssize(NpyPreamble(tensor)) + tensor.size() * SizeOf(NpyDType(tensor));
      SPOOL_RETURN_IF_ERROR(zip.Add(entry.first + ".npy", size, [&](ByteSink sink) { return WriteNpy(tensor, sink); }));
    }
    return zip.Finish();
  });
}

}  // namespace

absl::StatusOr<StoredTensor> ReadNpy(const SharedFile& file) {
  return ReadArray(file->size(), [file](int64_t offset) { return ReadingFrom(file, offset); });
}

absl::StatusOr<Catalogue> ReadNpz(const SharedFile& file) {
  const absl::StatusOr<std::vector<ZipMember>> members = ListZip(*file);
  SPOOL_RETURN_IF_ERROR(members.status());
  if (std::ranges::any_of(*members, [](const ZipMember& member) { return member.name.ends_with("data.pkl"); }))
    return PickleError();
  Catalogue catalogue;
  for (const ZipMember& member : *members) {
    if (member.name.ends_with('/') && member.size == 0) continue;
    const std::string name = member.name.substr(0, member.name.size() - (member.name.ends_with(".npy") ? 4 : 0));
    if (catalogue.tensors.contains(name) || catalogue.unreadable.contains(name))
      return absl::DataLossError(Text("the file is damaged: ", Quoted(name), " is listed twice"));
    absl::StatusOr<StoredTensor> stored =
        ReadArray(member.size, [file, member](int64_t offset) { return member.Open(file, offset); });
    if (stored.ok()) {
      catalogue.tensors[name] = *std::move(stored);
    } else if (absl::IsUnimplemented(stored.status())) {
      catalogue.unreadable[name] = stored.status();
    } else {
      return Prefixed(Quoted(name), stored.status());
    }
  }
  return catalogue;
}

}  // namespace internal

absl::Status SaveNpy(const Tensor& tensor, const std::string& path) {
  const auto write = [&](WritableFile& file) {
    return internal::WriteNpy(tensor, [&](std::string_view bytes) { return file.Append(bytes); });
  };
  return internal::ReportAbout("Save", path, tensor.ok() ? internal::ReplaceFile(path, write) : tensor.status());
}

absl::Status SaveNpz(const TensorMap& tensors, const std::string& path, const NpzOptions& options) {
  return internal::ReportAbout("Save", path, internal::WriteNpz(tensors, path, options));
}

}  // namespace spool
