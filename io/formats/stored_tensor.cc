#include <spool/abstract/context.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/abstract/wrapper_handle.h>
#include <spool/base/message.h>
#include <spool/io/file_systems/file.h>
#include <spool/io/formats/stored_tensor.h>
#include <spool/ops/layout.h>
#include <spool/ops/slice.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace spool::internal {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr StoredType kStoredTypes[] = {
    {"BOOL", "b1", 1, DType::kBool}, {"U8", "u1", 1, DType::kU8},   {"I32", "i4", 4, DType::kI32},
    {"I64", "i8", 8, DType::kI64},   {"F16", "f2", 2, DType::kF16}, {"BF16", nullptr, 2, DType::kBF16},
    {"F32", "f4", 4, DType::kF32},   {"F64", "f8", 8, DType::kF64}, {"I8", "i1", 1, DType::kI8},
    {"I16", "i2", 2, DType::kI32},   {"U16", "u2", 2, DType::kI32}, {"U32", "u4", 4, DType::kI64},
    {"U64", "u8", 8, DType::kI64},   {"C64", "c8", 8, DType::kC64}, {"C128", "c16", 16, DType::kC128}};

static_assert(std::ranges::all_of(kDTypes, [](DType dtype) {
  return std::ranges::count(kStoredTypes, dtype, &StoredType::dtype) > 0;
}));

// Fills `elements` with the next ones that `read` has, in the dtype of `stored`.
absl::Status Decode(const StoredTensor& stored, const ByteReader& read, absl::Span<char> elements) {
  const auto& [name, numpy, width, dtype] = *stored.type;
  const int64_t count = std::ssize(elements) / SizeOf(dtype);
  // Narrower elements are read into the end of the room, and widened from its start.
  const absl::Span<char> bytes = elements.last(count * width);
  SPOOL_RETURN_IF_ERROR(read(bytes));
  const int64_t number_bytes = IsComplex(dtype) ? width / 2 : width;
  for (char* number = bytes.begin(); stored.big_endian && number != bytes.end(); number += number_bytes)
    std::reverse(number, number + number_bytes);
  if (dtype == DType::kBool)
    std::ranges::replace_if(
        bytes, [](char byte) { return byte != 0; }, 1);
  if (stored.type == &StoredTypeOf(dtype)) return absl::OkStatus();

  const int64_t spare_bits = name[0] == 'I' ? 64 - 8 * width : 0;
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t bits = LittleEndian({&bytes[i * width], static_cast<size_t>(width)});
    const int64_t value = static_cast<int64_t>(bits << spare_bits) >> spare_bits;
    if (value < 0 && name[0] == 'U')
      return absl::OutOfRangeError("it has a u64 value that i64 cannot hold; save it as float64");
    std::memcpy(&elements[i * SizeOf(dtype)], &value, SizeOf(dtype));
  }
  return absl::OkStatus();
}

// The context of `device` itself, where no transform sees what a file is made from.
AbstractContext& ContextOf(Device device) {
  AbstractContext* found = CurrentContext().FindDevice(device);
  return found != nullptr ? *found : CurrentContext();
}

// As many of the first elements as `shape` has, in the order of the file.
absl::StatusOr<Tensor> LoadAs(const StoredTensor& stored, const Shape& shape) try {
  const absl::StatusOr<ByteReader> read = stored.open();
  SPOOL_RETURN_IF_ERROR(read.status());
  return ContextOf(CurrentContext().DefaultDevice())
      .FillFromHost({stored.type->dtype, shape}, [&](absl::Span<char> next) { return Decode(stored, *read, next); });
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError(Text("out of memory for ", stored.spec()));
}

absl::StatusOr<Tensor> Checked(Tensor tensor) {
  SPOOL_RETURN_IF_ERROR(tensor.status());
  return tensor;
}

absl::Status WriteRuns(const Tensor& tensor, bool may_slice, std::string& buffer, ByteSink sink) {
  constexpr int64_t kRunBytes = 4 << 20;
  SPOOL_RETURN_IF_ERROR(tensor.status());
  const int64_t bytes = tensor.size() * SizeOf(tensor.dtype());
  if (bytes <= kRunBytes || !may_slice) {
    buffer.resize(bytes);
    SPOOL_RETURN_IF_ERROR(tensor.handle()->CopyToHost(buffer.data()));
    return sink(buffer);
  }
  int axis = 0;
  while (tensor.dim(axis) == 1) ++axis;
  const int64_t rows = std::max<int64_t>(kRunBytes / (bytes / tensor.dim(axis)), 1);
  for (int64_t first = 0; first < tensor.dim(axis); first += rows) {
    SPOOL_RETURN_IF_ERROR(WriteRuns(Slice(tensor, axis, first, first + rows), may_slice, buffer, sink));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Span<const StoredType> StoredTypes() { return kStoredTypes; }

const StoredType& StoredTypeOf(DType dtype) { return *std::ranges::find(kStoredTypes, dtype, &StoredType::dtype); }

absl::StatusOr<Tensor> StoredTensor::Load() const {
  if (!column_major) return LoadAs(*this, shape);
  Axes reversed = Axes::Iota(shape.size());
  std::ranges::reverse(reversed);
  const absl::StatusOr<Tensor> transposed = LoadAs(*this, shape.Permuted(reversed));
  SPOOL_RETURN_IF_ERROR(transposed.status());
  const ContextScope there(ContextOf(transposed->device()));
  return Checked(Permute(*transposed, reversed));
}

absl::StatusOr<Tensor> StoredTensor::LoadFirst(int64_t count) const {
  count = std::clamp<int64_t>(count, 0, shape.Product());
  if (!column_major) return LoadAs(*this, count);
  const absl::StatusOr<Tensor> whole = Load();
  SPOOL_RETURN_IF_ERROR(whole.status());
  const ContextScope there(ContextOf(whole->device()));
  return Checked(Slice(Reshape(*whole, whole->size()), 0, 0, count));
}

absl::Status WriteElements(const Tensor& tensor, ByteSink sink) try {
  SPOOL_RETURN_IF_ERROR(tensor.status());
  if (IsRagged(tensor)) return RaggedError(tensor);
  const Tensor& value = Awaited(tensor);
  const bool may_slice = !isa<WrapperHandle>(value.handle()) && CurrentContext().FindDevice(value.device()) != nullptr;
  const ContextScope there(ContextOf(value.device()));
  std::string buffer;
  return WriteRuns(value, may_slice, buffer, sink);
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError(Text("out of memory for a copy of ", tensor));
}

absl::StatusOr<uint32_t> ChecksumOf(const Tensor& tensor) {
  uint32_t checksum = 0;
  SPOOL_RETURN_IF_ERROR(WriteElements(tensor, [&](std::string_view bytes) {
    checksum = Crc32(checksum, bytes);
    return absl::OkStatus();
  }));
  return checksum;
}

absl::Status CheckSavable(const TensorMap& tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (!IsUtf8(name)) return Invalid("the name ", Quoted(name), " is not UTF-8");
    if (const absl::Status status = tensor.status(); !status.ok()) return Prefixed(Quoted(name), status);
  }
  return absl::OkStatus();
}

}  // namespace spool::internal
