// ONNX's dtypes, and the three places where a tensor's elements can be.
#include <spool/abstract/context.h>
#include <spool/base/platform/native_path.h>
#include <spool/base/quoting.h>
#include <spool/io/file_systems/file.h>
#include <spool/io/path.h>
#include <spool/onnx/format/fields.h>
#include <spool/onnx/format/model.h>
#include <spool/onnx/format/refusal.h>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

namespace spool::internal::onnx {
namespace {

struct ElementType {
  const char* name;
  std::optional<DType> dtype = {};
};

// By their codes.
constexpr ElementType kElementTypes[] = {{"undefined"},
                                         {"float", DType::kF32},
                                         {"uint8", DType::kU8},
                                         {"int8", DType::kI8},
                                         {"uint16"},
                                         {"int16"},
                                         {"int32", DType::kI32},
                                         {"int64", DType::kI64},
                                         {"string"},
                                         {"bool", DType::kBool},
                                         {"float16", DType::kF16},
                                         {"double", DType::kF64},
                                         {"uint32"},
                                         {"uint64"},
                                         {"complex64", DType::kC64},
                                         {"complex128", DType::kC128},
                                         {"bfloat16", DType::kBF16},
                                         {"float8e4m3fn"},
                                         {"float8e4m3fnuz"},
                                         {"float8e5m2"},
                                         {"float8e5m2fnuz"},
                                         {"uint4"},
                                         {"int4"},
                                         {"float4e2m1"}};

// Neither ".." nor a link may lead out of the model's folder.
std::string ExternalPath(const std::string& model, const std::string& location) {
  const auto refuse = [&] { Refuse("its data is at ", Quoted(location), ", which is not within the model's folder"); };
  std::string path;
  for (const std::string& name : std::vector<std::string>(absl::StrSplit(location, '/'))) {
    if (name.empty() || name == ".." || name.find_first_of(std::string_view("\\:\0", 3)) != std::string::npos) refuse();
    if (name != ".") path = path.empty() ? SiblingPath(model, name) : JoinPath(path, name);
  }
  if (path.empty()) refuse();
  if (!SchemeOf(model).empty()) return path;
  // In the cache of Hugging Face, the model and its data are both links into one other folder.
  std::error_code missing;
  const std::filesystem::path target = std::filesystem::canonical(NativePath(path), missing);
  const auto is_beside = [&](const std::filesystem::path& folder) {
    return !folder.empty() && std::ranges::mismatch(folder, target).in1 == folder.end();
  };
  if (!missing &&
      !is_beside(std::filesystem::canonical(std::filesystem::absolute(NativePath(model)).parent_path(), missing)) &&
      !is_beside(std::filesystem::canonical(NativePath(model), missing).parent_path())) {
    refuse();
  }
  return path;
}

ByteReader OpenExternal(std::map<std::string, std::string> entries, const std::string& model, int64_t bytes) {
  int64_t offset = 0;
  int64_t length = bytes;
  for (const auto& [key, number] : {std::pair("offset", &offset), std::pair("length", &length)}) {
    if (entries.contains(key) && !absl::SimpleAtoi(entries[key], number)) Refuse("its ", key, " is no number");
  }
  if (length != bytes || offset < 0) Refuse("it needs ", bytes, " bytes, but has ", length, " from ", offset);
  const absl::StatusOr<SharedFile> file = InputFile::Open(ExternalPath(model, entries["location"]));
  if (!file.ok()) Require(Prefixed(Quoted(entries["location"]), file.status()));
  if (bytes > (*file)->size() - offset) Refuse(Quoted(entries["location"]), " is cut off");
  return ReadingFrom(*file, offset);
}

Tensor Decode(const TensorProto& tensor, const std::string& path) {
  using namespace tensor_field;  // NOLINT(google-build-using-namespace)
  const std::optional<DType> dtype = DTypeOfCode(tensor.type);
  if (!dtype.has_value()) Refuse("Spool has no dtype for ", NameOfCode(tensor.type));
  Require(CheckShape(tensor.shape));
  const int64_t bytes = tensor.shape.Product() * SizeOf(*dtype);
  std::string listed;
  std::string_view raw;
  std::map<std::string, std::string> entries;
  bool external = false;
  const auto append = [&](auto number, int64_t width) {
    listed.append(reinterpret_cast<const char*>(&number), std::min<size_t>(width, sizeof(number)));
  };
  for (Message message(tensor.message); message.Next();) {
    switch (message.field()) {
      case kRaw: raw = message.Bytes(); break;
      case kFloats: message.ForEachFloat([&](float number) { append(number, 4); }); break;
      case kDoubles: message.ForEachDouble([&](double number) { append(number, 8); }); break;
      // Halves are there as their bits.
      case kInt32s:
      case kInt64s: message.ForEachInteger([&](int64_t number) { append(number, SizeOf(*dtype)); }); break;
      case kLocation: external = message.Integer() == 1; break;
      case kExternal: {
        std::string parts[3];
        for (Message entry(message.Bytes()); entry.Next();) {
          if (entry.field() <= entry_field::kValue) parts[entry.field()] = entry.Bytes();
        }
        entries[parts[entry_field::kKey]] = parts[entry_field::kValue];
        break;
      }
      default: break;
    }
  }
  if (raw.empty()) raw = listed;
  if (!external && std::ssize(raw) != bytes)
    Refuse(TensorSpec{*dtype, tensor.shape}, " cannot be ", raw.size(), " bytes");
  const ByteReader read = external ? OpenExternal(entries, path, bytes) : [&](absl::Span<char> next) {
    raw.remove_prefix(raw.copy(next.data(), next.size()));
    return absl::OkStatus();
  };
  return Required(CurrentContext().FillFromHost({*dtype, tensor.shape}, [&](absl::Span<char> next) {
    absl::Status status = read(next);
    for (size_t i = 0; dtype == DType::kBool && i < next.size(); ++i) next[i] = next[i] != 0 ? 1 : 0;
    return status;
  }));
}

}  // namespace

std::optional<DType> DTypeOfCode(int64_t type) {
  return type >= 0 && type < std::ssize(kElementTypes) ? kElementTypes[type].dtype : std::nullopt;
}

int64_t CodeOfDType(DType dtype) {
  return std::ranges::find(kElementTypes, dtype, &ElementType::dtype) - kElementTypes;
}

std::string NameOfCode(int64_t type) {
  return type >= 0 && type < std::ssize(kElementTypes) ? kElementTypes[type].name : Text("the element type ", type);
}

absl::StatusOr<Tensor> DecodeTensor(const TensorProto& tensor, const std::string& path) try {
  Tensor decoded;
  const absl::Status status = Attempt([&] { decoded = Decode(tensor, path); });
  if (!status.ok()) return Prefixed("the tensor " + Quoted(tensor.name), status);
  return decoded;
} catch (const protozero::exception&) {
  return absl::DataLossError(Text("the tensor ", Quoted(tensor.name), " is damaged"));
}

}  // namespace spool::internal::onnx
