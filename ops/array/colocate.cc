#include <spool/abstract/context.h>
#include <spool/abstract/error.h>
#include <spool/abstract/placement.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/abstract/variable.h>
#include <spool/base/message.h>
#include <spool/ops/array/colocate.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>

#include <cstdio>
#include <string>

namespace spool::internal {
namespace {

bool IsCustom(const AbstractOperation& op, Device device) {
  const AbstractContext* context = op.context().FindDevice(device);
  return context != nullptr && context->attracts_ops();
}

// The device for an op: that of its variables, which cannot move, else a custom one, else its largest input's. None for
// an op on the variables of several devices.
absl::StatusOr<Device> ChooseDevice(const AbstractOperation& op) {
  Device of_variables;
  Device custom;
  const Tensor* largest = nullptr;
  for (int i = 0; i < op.num_inputs(); ++i) {
    const Tensor& input = op.input(i);
    if (!input.device()) continue;
    if (isa<VariableCell>(input.handle())) {
      if (of_variables && of_variables != input.device()) return Device();
      of_variables = input.device();
    } else if (!op.def().uses_variables() && IsCustom(op, input.device())) {
      if (custom && custom != input.device()) {
        return Invalid("got inputs on two custom devices, ", custom.name(), " and ", input.device().name(),
                       "; copy one with ToDevice");
      }
      custom = input.device();
    }
    if (largest == nullptr || input.size() > largest->size()) largest = &input;
  }
  return of_variables ? of_variables : custom ? custom : largest->device();
}

}  // namespace

Device NamedDevice(Attrs attrs) { return attrs[attr::kDevice]; }

absl::Status IsElsewhere(const Tensor& input, Device device) {
  return Invalid("runs on ", device.name(), ", but ", input, " is on ",
                 input.device() ? input.device().name() : "no device", "; copy it with ToDevice");
}

Tensor CopyInputsTogether(AbstractOperation& op) {
  if (NamedDevice(op.attrs())) return {};
  const absl::StatusOr<Device> chosen = ChooseDevice(op);
  if (!chosen.ok()) return ErrorTensor(op.Blame(chosen.status()));

  const PlacementPolicy policy = ambient.policy.value_or(op.context().placement_policy());
  const ContextScope here(op.context());
  const OriginScope named(op.origin());
  for (int i = 0; i < op.num_inputs(); ++i) {
    const Tensor& input = op.input(i);
    const Device device = &op.def() == &ops::kAssignVariables ? op.input(i - i % 2).device() : *chosen;
    if (!device || !input.device() || input.device() == device) continue;
    if (policy != PlacementPolicy::kCopy && !IsCustom(op, device)) {
      if (policy == PlacementPolicy::kRefuse) return ErrorTensor(op.Blame(IsElsewhere(input, device)));
      const std::string warning = Text("spool: ", ToString(op.origin()), ": copying ", input, " from ",
                                       input.device().name(), " to ", device.name(), "\n");
      std::fputs(warning.c_str(), stderr);
    }
    Tensor copy = ToDevice(input, device);
    if (CarriesError(copy)) return copy;
    op.input_arg(i) = std::move(copy);
  }
  return {};
}

}  // namespace spool::internal
