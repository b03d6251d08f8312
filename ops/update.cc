#include <spool/abstract/message.h>
#include <spool/abstract/op_call.h>
#include <spool/abstract/variable_cell.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/update.h>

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
  if ((op.num_inputs() - In::kFirstGroup) % In::kGroupSize != 0) return Invalid("needs four inputs for each parameter");
  SPOOL_RETURN_IF_ERROR(Expect("the learning rate", op.input(In::kLearningRate), {DType::kF64, {}}, false));
  SPOOL_RETURN_IF_ERROR(Expect("the step count", op.input(In::kSteps), {DType::kI64, {}}, true));
  for (int group = In::kFirstGroup; group < op.num_inputs(); group += In::kGroupSize) {
    const Tensor& parameter = op.input(group + In::kParameter);
    const TensorSpec moment{Widened(parameter.dtype()), parameter.shape()};
    SPOOL_RETURN_IF_ERROR(internal::CheckIsCell(parameter));
    SPOOL_RETURN_IF_ERROR(internal::CheckFloating(parameter));
    SPOOL_RETURN_IF_ERROR(Expect("a moment", op.input(group + In::kMean), moment, true));
    SPOOL_RETURN_IF_ERROR(Expect("a moment", op.input(group + In::kMeanSquare), moment, true));
    SPOOL_RETURN_IF_ERROR(Expect("a gradient", op.input(group + In::kGradient), parameter.spec(), false));
  }
  outputs[0] = {DType::kBool, {}};
  return absl::OkStatus();
}

void DecomposeAdam(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const auto read = [&](int input) { return OpCall(ops::kReadVariable, op.input(input)).Run(); };
  const double beta1 = op.attr(attr::kBeta1);
  const double beta2 = op.attr(attr::kBeta2);
  const Tensor steps = read(In::kSteps) + 1;
  const Tensor step_size = op.input(In::kLearningRate) / (1 - Pow(beta1, Cast(steps, DType::kF64)));
  const Tensor unbias = Rsqrt(1 - Pow(beta2, Cast(steps, DType::kF64)));

  OpCall assign(ops::kAssignVariables, op.input(In::kSteps), steps);
  for (int group = In::kFirstGroup; group < op.num_inputs(); group += In::kGroupSize) {
    const DType dtype = op.input(group + In::kParameter).dtype();
    const DType wide = Widened(dtype);
    const Tensor parameter = Cast(read(group + In::kParameter), wide);
    const Tensor gradient =
        Cast(op.input(group + In::kGradient), wide) + ChainProduct(op.attr(attr::kWeightDecay), parameter);
    Tensor mean = beta1 * read(group + In::kMean) + (1 - beta1) * gradient;
    Tensor mean_square = beta2 * read(group + In::kMeanSquare) + (1 - beta2) * gradient * gradient;
    const Tensor direction = mean / (Sqrt(mean_square) * Cast(unbias, wide) + op.attr(attr::kEps));
    assign.Add(op.input(group + In::kParameter)).Add(Cast(parameter - Cast(step_size, wide) * direction, dtype));
    assign.Add(op.input(group + In::kMean)).Add(std::move(mean));
    assign.Add(op.input(group + In::kMeanSquare)).Add(std::move(mean_square));
  }
  outputs[0] = assign.Run();
}

}  // namespace

constinit const OpDef ops::kAdamUpdate{.name = "AdamUpdate",
                                       .id = kAdamUpdateId,
                                       .op_class = OpClass::kState,
                                       .inputs = {In::kFirstGroup, Arity::kAny},
                                       .attrs = {&attr::kBeta1, &attr::kBeta2, &attr::kEps, &attr::kWeightDecay},
                                       .shape_rule = AdamShape,
                                       .decomposition = DecomposeAdam};

}  // namespace spool
