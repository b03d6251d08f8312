#include <spool/abstract/context.h>
#include <spool/base/message.h>
#include <spool/io/file_systems/file.h>
#include <spool/io/formats/stored_tensor.h>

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
    {"U64", "u8", 8, DType::kI64}};

static_assert(std::ranges::all_of(kDTypes, [](DType dtype) {
  return std::ranges::count(kStoredTypes, dtype, &StoredType::dtype) > 0;
}));

std::string InRowMajorOrder(const std::string& bytes, const Shape& shape, int64_t width) {
  std::string reordered(bytes.size(), '\0');
  const Dims strides = DenseStrides(shape);
  Dims index = Dims::Filled(shape.size(), 0);
  int64_t to = 0;
  for (size_t from = 0; from < bytes.size(); from += width) {
    std::memcpy(&reordered[to * width], &bytes[from], width);
    for (int axis = 0; axis < shape.size(); ++axis) {
      to += strides[axis];
      if (++index[axis] < shape[axis]) break;
      to -= std::exchange(index[axis], 0) * strides[axis];
    }
  }
  return reordered;
}

absl::StatusOr<Tensor> Decoded(const StoredTensor& stored, std::string bytes, const Shape& shape) {
  const auto& [name, numpy, width, dtype] = *stored.type;
  for (auto element = bytes.begin(); stored.big_endian && element != bytes.end(); element += width)
    std::reverse(element, element + width);
  if (dtype == DType::kBool)
    std::ranges::replace_if(
        bytes, [](char byte) { return byte != 0; }, 1);
  if (stored.type != &StoredTypeOf(dtype)) {
    const int64_t spare_bits = name[0] == 'I' ? 64 - 8 * width : 0;
    std::string widened(shape.Product() * SizeOf(dtype), '\0');
    for (int64_t i = 0; i < shape.Product(); ++i) {
      const int64_t value =
          static_cast<int64_t>(LittleEndian({&bytes[i * width], static_cast<size_t>(width)}) << spare_bits) >>
          spare_bits;
      if (value < 0 && name[0] == 'U')
        return absl::OutOfRangeError("it has a u64 value that i64 cannot hold; save it as float64");
      std::memcpy(&widened[i * SizeOf(dtype)], &value, SizeOf(dtype));
    }
    bytes = std::move(widened);
  }
  return CurrentContext().CopyFromHost({dtype, shape}, bytes.data());
}

// The first `count` elements, in `shape`.
absl::StatusOr<Tensor> LoadAs(const StoredTensor& stored, int64_t count, const Shape& shape) try {
  absl::StatusOr<std::string> bytes = stored.read(stored.column_major ? stored.bytes() : count * stored.type->bytes);
  SPOOL_RETURN_IF_ERROR(bytes.status());
  if (stored.column_major) bytes = InRowMajorOrder(*bytes, stored.shape, stored.type->bytes);
  return Decoded(stored, *std::move(bytes), shape);
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError(Text("out of memory for ", stored.spec()));
}

}  // namespace

absl::Span<const StoredType> StoredTypes() { return kStoredTypes; }

const StoredType& StoredTypeOf(DType dtype) { return *std::ranges::find(kStoredTypes, dtype, &StoredType::dtype); }

absl::StatusOr<Tensor> StoredTensor::Load() const { return LoadAs(*this, shape.Product(), shape); }

absl::StatusOr<Tensor> StoredTensor::LoadFirst(int64_t count) const {
  count = std::clamp<int64_t>(count, 0, shape.Product());
  return LoadAs(*this, count, count);
}

absl::StatusOr<std::string> BytesOf(const Tensor& tensor) try {
  SPOOL_RETURN_IF_ERROR(tensor.status());
  std::string bytes(tensor.size() * SizeOf(tensor.dtype()), '\0');
  SPOOL_RETURN_IF_ERROR(tensor.handle()->CopyToHost(bytes.data()));
  return bytes;
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError(Text("out of memory for a copy of ", tensor));
}

absl::Status CheckSavable(const TensorMap& tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (!IsUtf8(name)) return Invalid("the name ", Quoted(name), " is not UTF-8");
    if (const absl::Status status = tensor.status(); !status.ok()) return Prefixed(Quoted(name), status);
  }
  return absl::OkStatus();
}

absl::Status ComplexError() {
  return absl::UnimplementedError(
      "it is complex, and Spool has no complex dtype; save its real and imaginary parts instead");
}

}  // namespace spool::internal
