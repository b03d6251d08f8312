#include <spool/abstract/error.h>
#include <spool/abstract/function.h>
#include <spool/abstract/placement.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/backends/device/device_context.h>
#include <spool/base/message.h>
#include <spool/devices/custom/packing.h>
#include <spool/devices/custom_device.h>
#include <spool/devices/default_context.h>
#include <spool/devices/placement/variable_ops.h>
#include <spool/devices/registry.h>
#include <spool/ops/array/colocate.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>

#include <utility>

namespace spool {
namespace {

using internal::Invalid;
using internal::TensorList;

// Where the functions of a custom device run.
class BelowDevice {
 public:
  explicit BelowDevice(const CustomDevice& device) : context_(device.parent()), placed_(Device()) {}

 private:
  ContextScope context_;
  DeviceScope placed_;
};

class CustomOperation final : public AbstractOperation {
 public:
  static constexpr Kind kKind{"CustomOperation"};

  explicit CustomOperation(CustomDevice* device) : AbstractOperation(kKind, device), device_(*device) {}

  absl::Status Execute(absl::Span<Tensor> outputs) override {
    if (const Tensor error = AwaitInputs(); error.defined()) return PassOn(error, outputs);
    if (def().uses_variables()) return internal::RunOnWholeValues(*this, outputs);
    if (def().decomposition != nullptr && attrs().Find(attr::kFunction) != nullptr) return Decompose(outputs);
    SPOOL_RETURN_IF_ERROR(CheckSignature(outputs.size()));
    SPOOL_RETURN_IF_ERROR(internal::CheckInputsArePlain(*this));

    const internal::OriginScope named(origin());
    const BelowDevice below(device_);
    const Device destination = internal::NamedDevice(attrs());
    if (destination) {
      absl::StatusOr<Tensor> moved = Move(destination);
      if (!moved.ok()) return Blame(moved.status());
      outputs[0] = *std::move(moved);
      return CheckResults(outputs, destination);
    }
    for (int i = 0; i < num_inputs(); ++i) {
      if (!input(i).device() || input(i).device() == device_.device()) continue;
      absl::StatusOr<Tensor> copy = device_.CopyIn(input(i));
      if (!copy.ok()) return Blame(copy.status());
      if (CarriesError(*copy)) return PassOn(*copy, outputs);
      input_arg(i) = *std::move(copy);
    }
    std::ranges::fill(outputs, Tensor());
    SPOOL_RETURN_IF_ERROR(device_.Execute(*this, outputs));
    return CheckResults(outputs, device_.device());
  }

 private:
  absl::Status CheckResults(absl::Span<const Tensor> outputs, Device wanted) const {
    for (const Tensor& output : outputs) {
      if (output.device() == wanted || CarriesError(output)) continue;
      return Blame(absl::InternalError(
          internal::Text(device_.device().name(), " gave a result that is not on ", wanted.name())));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> Move(Device destination) const {
    const Tensor& x = input(0);
    if (&def() == &ops::kPack) {
      TensorList parts;
      for (int i = 0; i < num_inputs(); ++i) parts.push_back(input(i));
      return device_.Pack(parts);
    }
    if (&def() == &ops::kToDevice && x.device() == destination) return x;
    auto* source = dyn_cast<CustomDevice>(context().FindDevice(x.device()));
    if (&def() == &ops::kUnpack && source != nullptr) return source->Part(x, static_cast<int>(attr(attr::kPart)));
    if (&def() != &ops::kToDevice) return Invalid("cannot run on ", device_.device().name());

    if (attr(attr::kTransposed) && source != nullptr && !source->components().empty()) return SumOfParts(destination);
    if (destination != device_.device()) {
      return x.device() == device_.device() ? device_.CopyOut(x, destination) : ToDevice(x, destination);
    }
    if (attr(attr::kTransposed) && !device_.components().empty()) return AsFirstPart();
    return device_.CopyIn(x.device() ? x : ToDevice(x, Device::Cpu()));
  }

  // A copy in goes to every component, and a copy out comes from the first. These are their transposes.
  Tensor SumOfParts(Device destination) const {
    Tensor sum;
    for (const Tensor& part : Unpack(input(0))) {
      const Tensor term = internal::CopyToDevice(part, destination, /*transposed=*/true);
      sum = sum.defined() ? sum + term : term;
    }
    return sum;
  }

  Tensor AsFirstPart() const {
    TensorList parts(device_.components().size(), ZerosLike(input(0)));
    parts[0] = internal::CopyToDevice(input(0), device_.components()[0], /*transposed=*/true);
    return Pack(parts, device_.device());
  }

  CustomDevice& device_;
};

absl::Status HasNoComponents(Device device) {
  return absl::UnimplementedError(internal::Text(device.name(), " has no components"));
}

}  // namespace

CustomDevice::~CustomDevice() { internal::ForgetDevice(*this); }

absl::StatusOr<Tensor> CustomDevice::Pack(absl::Span<const Tensor>) { return HasNoComponents(device_); }

absl::StatusOr<Tensor> CustomDevice::Part(const Tensor&, int) { return HasNoComponents(device_); }

OperationPtr CustomDevice::CreateOperation() { return OperationPtr(new CustomOperation(this)); }

absl::StatusOr<Tensor> CustomDevice::CopyFromHost(const TensorSpec& spec, const void* elements) {
  const BelowDevice below(*this);
  const absl::StatusOr<Tensor> on_host = DefaultCpu().CopyFromHost(spec, elements);
  return on_host.ok() ? CopyIn(*on_host) : on_host;
}

absl::Status CustomDevice::Forward(const AbstractOperation& op, Device device, absl::Span<const Tensor> inputs,
                                   absl::Span<Tensor> outputs) const {
  const OperationPtr forwarded = parent().CreateOperation();
  forwarded->ResetLike(op);
  forwarded->PlaceOn(device);
  forwarded->AddInputList(inputs);
  return forwarded->Execute(outputs);
}

}  // namespace spool
