#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/abstract/placement.h>
#include <spool/devices/custom/packing.h>
#include <spool/devices/custom_device.h>
#include <spool/gradients/rule.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/shape_rules.h>

#include <string>

namespace spool {
namespace {

using internal::PublicCall;

absl::Span<const Device> ComponentsOf(Device device) {
  const auto* custom = dyn_cast<CustomDevice>(DefaultContext().FindDevice(device));
  return custom != nullptr ? custom->components() : absl::Span<const Device>();
}

// Only traces and queues ask. The device itself takes parts of different sizes.
absl::Status PackShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  outputs[0] = op.input(0).spec();
  for (int i = 1; i < op.num_inputs(); ++i) {
    if (op.input(i).spec() != outputs[0])
      return internal::Invalid("the parts ", op.input(0), " and ", op.input(i), " differ");
  }
  return absl::OkStatus();
}

constexpr GradientRule kPackRule =
    GradientRule::Jointly(Reads::kNothing, [](const Step& s, absl::Span<Tensor> of_parts) {
      const std::vector<Tensor> parts = Unpack(s.g());
      for (size_t i = 0; i < of_parts.size(); ++i) of_parts[i] = parts[i < parts.size() ? i : 0];
    });

constexpr GradientRule kUnpackRule{Reads::kNothing, [](const Step& s) {
                                     const Device packed = s.attr(attr::kSource);
                                     internal::TensorList parts(ComponentsOf(packed).size(), ZerosLike(s.g()));
                                     if (s.attr(attr::kPart) < std::ssize(parts)) parts[s.attr(attr::kPart)] = s.g();
                                     return Pack(parts, packed);
                                   }};

bool BatchParts(const BatchedOp& op, absl::Span<Tensor> outputs) {
  OpCall call(op.def());
  for (int i = 0; i < op.num_inputs(); ++i) call.Add(op.Expanded(i));
  call.SetAll(op.attrs()).Run(outputs);
  return true;
}

}  // namespace

constinit const OpDef ops::kPack{.name = "Pack",
                                 .op_class = OpClass::kLinear,
                                 .inputs = {1, Arity::kAny},
                                 .attrs = {&attr::kDevice},
                                 .shape_rule = PackShape,
                                 .gradient = &kPackRule,
                                 .batching = BatchParts,
                                 .takes_complex = true};

constinit const OpDef ops::kUnpack{.name = "Unpack",
                                   .op_class = OpClass::kLinear,
                                   .attrs = {&attr::kDevice, &attr::kSource, &attr::kPart},
                                   .shape_rule = SameAsInputShape,
                                   .gradient = &kUnpackRule,
                                   .batching = BatchParts,
                                   .takes_complex = true};

Tensor Pack(absl::Span<const Tensor> parts, Device device) {
  PublicCall call("Pack");
  for (const Tensor& part : parts) call.Require(internal::AnySizes{part});
  const absl::Span<const Device> components = ComponentsOf(device);
  if (components.empty()) return call.Refuse("\"", device.name(), "\" is no device with components");
  if (parts.size() != components.size()) {
    call.Refuse(device.name(), " has ", components.size(), " components, but got ", parts.size(), " parts");
  }
  if (call.failed()) return call.error();
  OpCall pack(ops::kPack);
  for (size_t i = 0; i < parts.size(); ++i) pack.Add(ToDevice(parts[i], components[i]));
  return pack.Set(attr::kDevice, std::string(device.name())).Run();
}

std::vector<Tensor> Unpack(const Tensor& x) {
  PublicCall call("Unpack", internal::AnySizes{x});
  const absl::Span<const Device> components = ComponentsOf(x.device());
  if (components.empty()) return {call.Refuse(x, " is on \"", x.device().name(), "\", which has no components")};
  std::vector<Tensor> parts;
  for (const Device component : components) {
    parts.push_back(OpCall(ops::kUnpack, x)
                        .Set(attr::kDevice, std::string(component.name()))
                        .Set(attr::kSource, std::string(x.device().name()))
                        .Set(attr::kPart, std::ssize(parts))
                        .Run());
  }
  return parts;
}

}  // namespace spool
