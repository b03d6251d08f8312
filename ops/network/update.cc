#include <spool/abstract/op_call.h>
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

absl::Status AdamShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const In in(op.num_inputs());
  if (in.proceed() + 1 != op.num_inputs() || in.num_outputs() != std::ssize(outputs)) {
    return Invalid("needs six inputs and four results for each parameter");
  }
  const auto expect = [&](const char* what, int input, const TensorSpec& spec) {
    return op.input(input).spec() == spec ? absl::OkStatus()
                                          : Invalid(what, " must be ", spec, ", but it is ", op.input(input));
  };
  SPOOL_RETURN_IF_ERROR(expect("the learning rate", in.learning_rate(), {DType::kF64, {}}));
  SPOOL_RETURN_IF_ERROR(expect("the condition", in.proceed(), {DType::kBool, {}}));
  for (int i = 0; i < in.count(); ++i) {
    const Tensor& parameter = op.input(In::state(i, In::kParameter));
    const TensorSpec moment{Widened(parameter.dtype()), parameter.shape()};
    SPOOL_RETURN_IF_ERROR(internal::CheckFloating(parameter));
    SPOOL_RETURN_IF_ERROR(expect("a moment", In::state(i, In::kMean), moment));
    SPOOL_RETURN_IF_ERROR(expect("a moment", In::state(i, In::kMeanSquare), moment));
    SPOOL_RETURN_IF_ERROR(expect("a step count", In::state(i, In::kSteps), {DType::kI64, {}}));
    SPOOL_RETURN_IF_ERROR(expect("a gradient", in.gradient(i), parameter.spec()));
    SPOOL_RETURN_IF_ERROR(expect("a parameter's settings", in.settings(i), {DType::kF64, 2}));
  }
  for (int i = 0; i < in.num_outputs(); ++i) outputs[i] = op.input(i).spec();
  return absl::OkStatus();
}

void DecomposeAdam(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const In in(op.num_inputs());
  const double beta1 = op.attr(attr::kBeta1);
  const double beta2 = op.attr(attr::kBeta2);
  for (int i = 0; i < in.count(); ++i) {
    const auto old = [&](In::State part) { return op.input(In::state(i, part)); };
    const auto give = [&](In::State part, const Tensor& value) {
      outputs[In::state(i, part)] = Where(op.input(in.proceed()), Cast(value, old(part).dtype()), old(part));
    };
    const DType wide = Widened(old(In::kParameter).dtype());
    const Tensor steps = old(In::kSteps) + 1;
    const Tensor rate = op.input(in.learning_rate()) * Select(op.input(in.settings(i)), 0, 0);
    const Tensor decay = Select(op.input(in.settings(i)), 0, 1);
    Tensor parameter = Cast(old(In::kParameter), wide);
    Tensor gradient = Cast(op.input(in.gradient(i)), wide);
    if (op.attr(attr::kDecoupled)) {
      parameter *= Cast(1 - rate * decay, wide);
    } else {
      gradient += ChainProduct(Cast(decay, wide), parameter);
    }
    const Tensor mean = beta1 * old(In::kMean) + (1 - beta1) * gradient;
    const Tensor mean_square = beta2 * old(In::kMeanSquare) + (1 - beta2) * gradient * gradient;
    const auto warmed = [&](double beta) { return 1 - Pow(beta, Cast(steps, DType::kF64)); };
    const Tensor direction = mean / (Sqrt(mean_square) * Cast(Rsqrt(warmed(beta2)), wide) + op.attr(attr::kEps));
    give(In::kParameter, parameter - Cast(rate / warmed(beta1), wide) * direction);
    give(In::kMean, mean);
    give(In::kMeanSquare, mean_square);
    give(In::kSteps, steps);
  }
}

}  // namespace

constinit const OpDef ops::kAdamUpdate{.name = "AdamUpdate",
                                       .id = kAdamUpdateId,
                                       .op_class = OpClass::kFused,
                                       .inputs = {2, Arity::kAny},
                                       .outputs = OpDef::kAnyOutputs,
                                       .attrs = {&attr::kBeta1, &attr::kBeta2, &attr::kEps, &attr::kDecoupled},
                                       .shape_rule = AdamShape,
                                       .decomposition = DecomposeAdam,
                                       .aliasing = Aliasing::kUpdate};

}  // namespace spool
