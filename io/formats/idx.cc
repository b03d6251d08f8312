// An IDX file is two zero bytes, a type code, the rank, a 32-bit size for each axis, and the elements in row-major
// order. Numbers are big-endian.
#include <spool/base/message.h>
#include <spool/base/quoting.h>
#include <spool/io/file_systems/file.h>
#include <spool/io/formats/gzip_reader.h>
#include <spool/io/formats/stored_tensor.h>
#include <spool/io/idx.h>

#include <algorithm>
#include <new>

namespace spool {
namespace {

using internal::GzipReader;
using internal::Invalid;
using internal::Text;

// The codes from 0x08 on, by the names that safetensors has for their types.
constexpr uint8_t kFirstCode = 0x08;
constexpr std::string_view kTypeNames[] = {"U8", "I8", "", "I16", "I32", "F32", "F64"};

absl::Status CutOffIn(const char* part, int64_t has, int64_t needs) {
  return absl::DataLossError(Text("the file is cut off: it has ", has, " of the ", needs, " bytes of its ", part));
}

absl::StatusOr<std::string> ReadExactly(GzipReader& file, int64_t count, const char* part) {
  std::string bytes(count, '\0');
  const absl::StatusOr<int64_t> read = file.Read(absl::MakeSpan(bytes));
  SPOOL_RETURN_IF_ERROR(read.status());
  if (*read < count) return CutOffIn(part, *read, count);
  return bytes;
}

absl::StatusOr<internal::StoredTensor> ReadHeader(GzipReader& file) {
  const absl::StatusOr<std::string> start = ReadExactly(file, 4, "header");
  SPOOL_RETURN_IF_ERROR(start.status());
  const auto code = static_cast<uint8_t>((*start)[2] - kFirstCode);
  const absl::Span<const internal::StoredType> types = internal::StoredTypes();
  const auto* type = std::ranges::find(types, code < std::size(kTypeNames) ? kTypeNames[code] : "",
                                       &internal::StoredType::safetensors);
  if ((*start)[0] != 0 || (*start)[1] != 0 || type == types.end())
    return Invalid("this is not an IDX file: it starts with ", internal::Quoted(*start));

  const absl::StatusOr<std::string> sizes = ReadExactly(file, int64_t{4} * static_cast<uint8_t>((*start)[3]), "shape");
  SPOOL_RETURN_IF_ERROR(sizes.status());
  internal::StoredTensor stored{.type = type, .big_endian = type->bytes > 1};
  for (auto size = sizes->rend(); size != sizes->rbegin(); size -= 4) {
    stored.shape.push_back(static_cast<int64_t>(internal::LittleEndian(std::string(size - 4, size))));
  }
  SPOOL_RETURN_IF_ERROR(internal::CheckShape(stored.shape));
  return stored;
}

absl::StatusOr<Tensor> Parse(const std::string& path) try {
  GzipReader file;
  SPOOL_RETURN_IF_ERROR(file.Open(path));
  absl::StatusOr<internal::StoredTensor> stored = ReadHeader(file);
  SPOOL_RETURN_IF_ERROR(stored.status());
  // No memory is taken for what the file cannot have.
  const int64_t size = stored->bytes();
  if (file.gzipped()) {
    SPOOL_RETURN_IF_ERROR(internal::CheckSize("the compressed array", size, internal::kMaxInflatedBytes));
    if (size / internal::kMaxDeflateRatio > file.file_size()) {
      return absl::DataLossError(
          Text("the file is cut off in the middle of its gzip stream, or its header is damaged: ", file.file_size(),
               " bytes cannot inflate to ", size));
    }
  } else if (const int64_t has = file.file_size() - int64_t{4} * (stored->shape.size() + 1); has < size) {
    return CutOffIn("data", has, size);
  }

  int64_t done = 0;
  const internal::ByteReader read_data = [&](absl::Span<char> next) {
    const absl::StatusOr<int64_t> read = file.Read(next);
    done += read.value_or(0);
    return read.ok() && *read < std::ssize(next) ? CutOffIn("data", done, size) : read.status();
  };
  stored->open = [&] { return read_data; };
  absl::StatusOr<Tensor> array = stored->Load();
  SPOOL_RETURN_IF_ERROR(array.status());
  // Reading on to the end also makes zlib verify its checksum.
  char next = 0;
  const absl::StatusOr<int64_t> rest = file.Read({&next, 1});
  SPOOL_RETURN_IF_ERROR(rest.status());
  if (*rest > 0) return Invalid("the file goes on after the data for its shape, ", stored->shape);
  return array;
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("out of memory");
}

}  // namespace

absl::StatusOr<Tensor> LoadIdx(const std::string& path) {
  absl::StatusOr<Tensor> array = Parse(path);
  SPOOL_RETURN_IF_ERROR(internal::ReportAbout("LoadIdx", path, array.status()));
  return array;
}

}  // namespace spool
