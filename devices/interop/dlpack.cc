#include <spool/abstract/execution/public_call.h>
#include <spool/devices/dlpack.h>
#include <spool/devices/user_memory.h>

#include <algorithm>
#include <dlpack/dlpack.h>

namespace spool {
namespace {

// Headers before DLPack 0.8 have no name for it.
constexpr uint8_t kBoolCode = 6;

uint8_t CodeOf(DType dtype) {
  switch (internal::TraitsOf(dtype).category) {
    case internal::DTypeTraits::kBool: return kBoolCode;
    case internal::DTypeTraits::kUnsigned: return kDLUInt;
    case internal::DTypeTraits::kSigned: return kDLInt;
    case internal::DTypeTraits::kComplex: return kDLComplex;
    case internal::DTypeTraits::kFloating: break;
  }
  return dtype == DType::kBF16 ? kDLBfloat : kDLFloat;
}

DLDataType DLTypeOf(DType dtype) { return {CodeOf(dtype), static_cast<uint8_t>(8 * SizeOf(dtype)), 1}; }

struct Exported {
  Tensor tensor;
  Shape shape;
  Dims strides;
  DLManagedTensor managed = {};
};

}  // namespace

absl::StatusOr<DLManagedTensor*> ToDLPack(const Tensor& tensor) {
  const absl::StatusOr<Tensor> plain = internal::OnHost("ToDLPack", tensor, tensor.dtype());
  if (!plain.ok()) return plain.status();
  const StridedHandle& array = internal::ArrayOf(*plain);
  auto* exported = new Exported{*plain, array.shape(), array.strides()};
  exported->managed = {.dl_tensor = {array.data(),
                                     {kDLCPU, 0},
                                     tensor.rank(),
                                     DLTypeOf(tensor.dtype()),
                                     exported->shape.begin(),
                                     exported->strides.begin(),
                                     0},
                       .manager_ctx = exported,
                       .deleter = [](DLManagedTensor* self) { delete static_cast<Exported*>(self->manager_ctx); }};
  return &exported->managed;
}

Tensor FromDLPack(DLManagedTensor* managed) {
  internal::PublicCall call("FromDLPack");
  if (managed == nullptr) return call.Refuse("the tensor is null");
  BorrowOptions options{.owner = std::shared_ptr<DLManagedTensor>(managed, [](DLManagedTensor* self) {
                          if (self->deleter != nullptr) self->deleter(self);
                        })};
  const DLTensor& given = managed->dl_tensor;
  if (given.device.device_type != kDLCPU && given.device.device_type != kDLCUDAHost)
    return call.Refuse("the tensor is not in host memory; move it to the CPU first");
  if (given.ndim < 0 || given.ndim > kMaxRank || (given.ndim > 0 && given.shape == nullptr))
    return call.Refuse("cannot take ", given.ndim, " axes");
  const auto rank = static_cast<size_t>(given.ndim);
  if (given.strides != nullptr) options.strides = Dims(absl::MakeConstSpan(given.strides, rank));
  for (const DType dtype : kDTypes) {
    const DLDataType type = DLTypeOf(dtype);
    if (type.code != given.dtype.code || type.bits != given.dtype.bits || given.dtype.lanes != 1) continue;
    const char* data = given.data != nullptr ? static_cast<const char*>(given.data) + given.byte_offset : nullptr;
    return internal::BorrowElements(dtype, data, {}, Shape(absl::MakeConstSpan(given.shape, rank)), options);
  }
  return call.Refuse("Spool has no dtype for the type code ", int{given.dtype.code}, " with ", int{given.dtype.bits},
                     " bits; convert it first");
}

}  // namespace spool
