// An IDX file is two zero bytes, a type code, the rank, a 32-bit size for each axis, and the elements in row-major
// order. Numbers are big-endian.
#include <spool/abstract/context.h>
#include <spool/abstract/error.h>
#include <spool/base/message.h>
#include <spool/base/quoting.h>
#include <spool/io/file_systems/file.h>
#include <spool/io/formats/gzip_reader.h>
#include <spool/io/idx.h>

#include <algorithm>
#include <bit>
#include <new>

namespace spool {
namespace {

using internal::GzipReader;
using internal::Invalid;
using internal::Text;

struct ElementType {
  uint8_t code;
  int64_t bytes;
  DType dtype;
};

constexpr ElementType kElementTypes[] = {{0x08, 1, DType::kU8},  {0x09, 1, DType::kI8},  {0x0B, 2, DType::kI32},
                                         {0x0C, 4, DType::kI32}, {0x0D, 4, DType::kF32}, {0x0E, 8, DType::kF64}};

absl::Status ReadExactly(GzipReader& file, int64_t count, const char* what, std::vector<uint8_t>& bytes) {
  SPOOL_RETURN_IF_ERROR(file.Read(count, bytes));
  if (std::ssize(bytes) == count) return absl::OkStatus();
  return absl::DataLossError(
      Text("the file is cut off: it has ", bytes.size(), " of the ", count, " bytes of its ", what));
}

uint32_t BigEndian(const uint8_t* bytes, int64_t count) {
  uint32_t value = 0;
  for (int64_t i = 0; i < count; ++i) value = value << 8 | bytes[i];
  return value;
}

absl::StatusOr<Tensor> Decode(const ElementType& type, const Shape& shape, std::vector<uint8_t>& bytes) {
  if (type.bytes < SizeOf(type.dtype)) {
    const int64_t unused_bits = 32 - 8 * type.bytes;
    std::vector<int32_t> widened(shape.Product());
    for (int64_t i = 0; i < std::ssize(widened); ++i) {
      widened[i] = static_cast<int32_t>(BigEndian(&bytes[i * type.bytes], type.bytes) << unused_bits) >> unused_bits;
    }
    return CurrentContext().CopyFromHost({type.dtype, shape}, widened.data());
  }
  if (std::endian::native == std::endian::little && type.bytes > 1) {
    for (auto element = bytes.begin(); element != bytes.end(); element += type.bytes) {
      std::reverse(element, element + type.bytes);
    }
  }
  return CurrentContext().CopyFromHost({type.dtype, shape}, bytes.data());
}

absl::StatusOr<Tensor> Parse(const std::string& path) try {
  GzipReader file;
  SPOOL_RETURN_IF_ERROR(file.Open(path));
  std::vector<uint8_t> bytes;
  SPOOL_RETURN_IF_ERROR(ReadExactly(file, 4, "header", bytes));
  const auto* type = std::find_if(std::begin(kElementTypes), std::end(kElementTypes),
                                  [&](const ElementType& known) { return known.code == bytes[2]; });
  if (bytes[0] != 0 || bytes[1] != 0 || type == std::end(kElementTypes)) {
    return Invalid("this is not an IDX file: it starts with ",
                   internal::Quoted(std::string(bytes.begin(), bytes.end())));
  }

  SPOOL_RETURN_IF_ERROR(ReadExactly(file, int64_t{4} * bytes[3], "shape", bytes));
  Shape shape;
  for (size_t i = 0; i < bytes.size(); i += 4) shape.push_back(BigEndian(&bytes[i], 4));
  SPOOL_RETURN_IF_ERROR(CheckShape(shape));

  const int64_t size = shape.Product() * type->bytes;
  if (file.gzipped())
    SPOOL_RETURN_IF_ERROR(internal::CheckSize("the compressed array", size, internal::kMaxInflatedBytes));
  SPOOL_RETURN_IF_ERROR(ReadExactly(file, size, "data", bytes));
  // Reading on to the end also makes zlib verify its checksum.
  std::vector<uint8_t> rest;
  SPOOL_RETURN_IF_ERROR(file.Read(1, rest));
  if (!rest.empty()) return Invalid("the file goes on after the data for its shape, ", shape);
  return Decode(*type, shape, bytes);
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
