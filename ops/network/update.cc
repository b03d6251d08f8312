#include <spool/abstract/op_call.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/network/master.h>
#include <spool/ops/network/update.h>
#include <spool/ops/op_list.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/slice.h>

namespace spool {
namespace {

using In = internal::AdamInputs;
using internal::Invalid;

absl::Status AdamShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const In in(op.num_inputs(), static_cast<int>(outputs.size()));
  if (in.count() < 0 || in.proceed() + 1 != op.num_inputs() || in.num_masters() < 0) {
    return Invalid("needs six inputs and four results for each parameter, and one more of both for each master");
  }
  const auto expect = [&](const char* what, int input, const TensorSpec& spec) {
    return op.input(input).spec() == spec ? absl::OkStatus()
                                          : Invalid(what, " must be ", spec, ", but it is ", op.input(input));
  };
  SPOOL_RETURN_IF_ERROR(expect("the learning rate", in.learning_rate(), {DType::kF64, {}}));
  const Shape conditions = op.input(in.proceed()).rank() == 0 ? Shape() : Shape(in.count());
  SPOOL_RETURN_IF_ERROR(expect("the condition", in.proceed(), {DType::kBool, conditions}));
  int masters = 0;
  for (int i = 0; i < in.count(); ++i) {
    const Tensor& parameter = op.input(In::state(i, In::kParameter));
    const TensorSpec moment{Widened(parameter.dtype()), parameter.shape()};
    SPOOL_RETURN_IF_ERROR(internal::CheckFloating(parameter));
    SPOOL_RETURN_IF_ERROR(expect("a moment", In::state(i, In::kMean), moment));
    SPOOL_RETURN_IF_ERROR(expect("a moment", In::state(i, In::kMeanSquare), moment));
    SPOOL_RETURN_IF_ERROR(expect("a step count", In::state(i, In::kSteps), {DType::kI64, {}}));
    SPOOL_RETURN_IF_ERROR(expect("a gradient", in.gradient(i), moment));
    SPOOL_RETURN_IF_ERROR(expect("a parameter's settings", in.settings(i), {DType::kF64, 2}));
    if (in.num_masters() == 0 || !IsHalf(parameter.dtype())) continue;
    if (masters < in.num_masters()) SPOOL_RETURN_IF_ERROR(expect("a master", in.master(masters), moment));
    ++masters;
  }
  if (masters != in.num_masters()) return Invalid("needs a master for each f16 or bf16 parameter, or none");
  for (int i = 0; i < std::ssize(outputs); ++i) outputs[i] = op.input(i).spec();
  return absl::OkStatus();
}

void DecomposeAdam(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const In in(op.num_inputs(), static_cast<int>(outputs.size()));
  const Tensor& conditions = op.input(in.proceed());
  const double beta1 = op.attr(attr::kBeta1);
  const double beta2 = op.attr(attr::kBeta2);
  for (int i = 0, masters = 0; i < in.count(); ++i) {
    const auto old = [&](In::State part) { return op.input(In::state(i, part)); };
    const Tensor proceed = conditions.rank() == 0 ? conditions : Select(conditions, 0, i);
    const auto give = [&](int position, const Tensor& value) {
      outputs[position] = Where(proceed, Cast(value, op.input(position).dtype()), op.input(position));
    };
    const bool has_master = in.num_masters() > 0 && IsHalf(old(In::kParameter).dtype());
    const DType wide = Widened(old(In::kParameter).dtype());
    const Tensor steps = old(In::kSteps) + 1;
    const Tensor rate = op.input(in.learning_rate()) * Select(op.input(in.settings(i)), 0, 0);
    const Tensor decay = Select(op.input(in.settings(i)), 0, 1);
    Tensor parameter = internal::MasterValue(old(In::kParameter), has_master ? op.input(in.master(masters)) : Tensor());
    Tensor gradient = op.input(in.gradient(i));
    if (op.attr(attr::kDecoupled)) {
      parameter *= Cast(1 - rate * decay, wide);
    } else {
      gradient += ChainProduct(Cast(decay, wide), parameter);
    }
    const Tensor mean = beta1 * old(In::kMean) + (1 - beta1) * gradient;
    const Tensor mean_square = beta2 * old(In::kMeanSquare) + (1 - beta2) * gradient * gradient;
    const auto warmed = [&](double beta) { return 1 - Pow(beta, Cast(steps, DType::kF64)); };
    const Tensor direction = mean / (Sqrt(mean_square) * Cast(Rsqrt(warmed(beta2)), wide) + op.attr(attr::kEps));
    parameter -= Cast(rate / warmed(beta1), wide) * direction;
    give(In::state(i, In::kParameter), parameter);
    give(In::state(i, In::kMean), mean);
    give(In::state(i, In::kMeanSquare), mean_square);
    give(In::state(i, In::kSteps), steps);
    if (has_master) give(in.master(masters++), parameter);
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
