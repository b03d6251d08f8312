#include <spool/abstract/op_call.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/network/update.h>
#include <spool/ops/op_list.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/slice.h>

namespace spool {
namespace {

using In = internal::AdamInputs;
using internal::Invalid;

absl::Status Expect(const char* what, const Tensor& input, const TensorSpec& spec, bool variable) {
  if (isa<internal::VariableCell>(input.handle()) != variable) {
    return Invalid(what, variable ? " must" : " must not", " be a variable");
  }
  return input.spec() == spec ? absl::OkStatus() : Invalid(what, " must be ", spec, ", but it is ", input);
}

absl::Status AdamShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  if ((op.num_inputs() - In::kFirstGroup) % In::kGroupSize != 0) return Invalid("needs six inputs for each parameter");
  SPOOL_RETURN_IF_ERROR(Expect("the learning rate", op.input(In::kLearningRate), {DType::kF64, {}}, false));
  SPOOL_RETURN_IF_ERROR(Expect("the condition", op.input(In::kProceed), {DType::kBool, {}}, false));
  for (int group = In::kFirstGroup; group < op.num_inputs(); group += In::kGroupSize) {
    const Tensor& parameter = op.input(group + In::kParameter);
    const TensorSpec moment{Widened(parameter.dtype()), parameter.shape()};
    SPOOL_RETURN_IF_ERROR(internal::CheckIsCell(parameter));
    SPOOL_RETURN_IF_ERROR(internal::CheckFloating(parameter));
    SPOOL_RETURN_IF_ERROR(Expect("a moment", op.input(group + In::kMean), moment, true));
    SPOOL_RETURN_IF_ERROR(Expect("a moment", op.input(group + In::kMeanSquare), moment, true));
    SPOOL_RETURN_IF_ERROR(Expect("a gradient", op.input(group + In::kGradient), parameter.spec(), false));
    SPOOL_RETURN_IF_ERROR(Expect("a step count", op.input(group + In::kSteps), {DType::kI64, {}}, true));
    SPOOL_RETURN_IF_ERROR(Expect("a parameter's settings", op.input(group + In::kSettings), {DType::kF64, 2}, false));
  }
  outputs[0] = {DType::kBool, {}};
  return absl::OkStatus();
}

void DecomposeAdam(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const auto read = [&](int input) { return OpCall(ops::kReadVariable, op.input(input)).Run(); };
  const double beta1 = op.attr(attr::kBeta1);
  const double beta2 = op.attr(attr::kBeta2);
  // The parameters may be on several devices, which all need the rate and the condition.
  const PlacementPolicyScope anywhere(PlacementPolicy::kCopy);
  OpCall assign(ops::kAssignVariables);
  const auto write = [&](int input, const Tensor& value) {
    assign.Add(op.input(input)).Add(Where(op.input(In::kProceed), Cast(value, op.input(input).dtype()), read(input)));
  };
  for (int group = In::kFirstGroup; group < op.num_inputs(); group += In::kGroupSize) {
    const DType wide = Widened(op.input(group + In::kParameter).dtype());
    const Tensor steps = read(group + In::kSteps) + 1;
    const Tensor rate = op.input(In::kLearningRate) * Select(op.input(group + In::kSettings), 0, 0);
    const Tensor decay = Select(op.input(group + In::kSettings), 0, 1);
    Tensor parameter = Cast(read(group + In::kParameter), wide);
    Tensor gradient = Cast(op.input(group + In::kGradient), wide);
    if (op.attr(attr::kDecoupled)) {
      parameter *= Cast(1 - rate * decay, wide);
    } else {
      gradient += ChainProduct(Cast(decay, wide), parameter);
    }
    const Tensor mean = beta1 * read(group + In::kMean) + (1 - beta1) * gradient;
    const Tensor mean_square = beta2 * read(group + In::kMeanSquare) + (1 - beta2) * gradient * gradient;
    const auto warmed = [&](double beta) { return 1 - Pow(beta, Cast(steps, DType::kF64)); };
    const Tensor direction = mean / (Sqrt(mean_square) * Cast(Rsqrt(warmed(beta2)), wide) + op.attr(attr::kEps));
    write(group + In::kParameter, parameter - Cast(rate / warmed(beta1), wide) * direction);
    write(group + In::kMean, mean);
    write(group + In::kMeanSquare, mean_square);
    write(group + In::kSteps, steps);
  }
  outputs[0] = assign.Run();
}

}  // namespace

constinit const OpDef ops::kAdamUpdate{.name = "AdamUpdate",
                                       .id = kAdamUpdateId,
                                       .op_class = OpClass::kState,
                                       .inputs = {In::kFirstGroup, Arity::kAny},
                                       .attrs = {&attr::kBeta1, &attr::kBeta2, &attr::kEps, &attr::kDecoupled},
                                       .shape_rule = AdamShape,
                                       .decomposition = DecomposeAdam};

}  // namespace spool
