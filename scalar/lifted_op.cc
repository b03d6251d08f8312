#include <spool/abstract/op_call.h>
#include <spool/base/message.h>
#include <spool/gradients/rule.h>
#include <spool/graph/control/higher_order.h>
#include <spool/ops/batching.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/layout.h>
#include <spool/scalar/as_tensor_ops.h>
#include <spool/scalar/lifted_kernel.h>
#include <spool/scalar/lifted_op.h>

namespace spool::internal {
namespace {

absl::Status LiftedShapes(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const ScalarFunction* function = ScalarFunction::In(op.attrs());
  const auto unfit = [] { return Invalid("the inputs or results do not fit its function"); };
  if (function == nullptr || std::ssize(function->inputs()) != op.num_inputs() ||
      function->outputs().size() != outputs.size())
    return unfit();
  const int rank = op.input(0).rank() - function->inputs()[0].size();
  Shape batch;
  for (int i = 0; i < op.num_inputs(); ++i) {
    const Tensor& input = op.input(i);
    if (input.dtype() != DType::kF64 || rank < 0 || input.rank() < rank ||
        input.shape().From(rank) != function->inputs()[i] || !BroadcastWith(batch, input.shape().First(rank))) {
      return unfit();
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = {DType::kF64, batch.Then(function->outputs()[i])};
  return absl::OkStatus();
}

// `results` has a place for each of the step's inputs, or else for each of its outputs.
void CallDerivative(const Step& s, LiftedFunction::Derivative derivative, TensorSpan seeds,
                    absl::Span<Tensor> results) {
  const PooledVector<int> places = derivative.forward ? derivative.outputs : derivative.inputs;
  TensorList derivatives(places.size());
  const auto& function = *cast<LiftedFunction>(ScalarFunction::In(s.attrs()));
  CallLifted(function.Differentiated(std::move(derivative)), Joined({InputsOf(s), seeds}), absl::MakeSpan(derivatives));
  for (size_t i = 0; i < places.size(); ++i) results[places[i]] = std::move(derivatives[i]);
}

PooledVector<int> Positions(int count, absl::FunctionRef<bool(int)> holds) {
  PooledVector<int> positions;
  for (int i = 0; i < count; ++i) {
    if (holds(i)) positions.push_back(i);
  }
  return positions;
}

void PullLifted(const Step& s, absl::Span<Tensor> cotangents) {
  const Mask seeded = SeededOutputs(s);
  CallDerivative(s,
                 {false, Positions(s.num_inputs(), [&](int i) { return s.needs(i); }),
                  Positions(s.num_outputs(), [&](int i) -> bool { return seeded[i]; })},
                 GatherByMask(s.record().cotangents, seeded), cotangents);
}

void PushLifted(const Step& s, TensorSpan of_inputs, absl::Span<Tensor> tangents) {
  Mask moves;
  for (const Tensor& tangent : of_inputs) moves.push_back(tangent.defined());
  CallDerivative(s,
                 {true, Positions(s.num_inputs(), [&](int i) -> bool { return moves[i]; }),
                  Positions(s.num_outputs(), [](int) { return true; })},
                 GatherByMask(of_inputs, moves), tangents);
}

// What the examples share stays in one piece, so that the kernel can tell.
bool BatchLifted(const BatchedOp& op, absl::Span<Tensor> outputs) {
  OpCall call(op.def());
  for (int i = 0; i < op.num_inputs(); ++i) call.Add(op.batched(i) ? op.input(i) : Unsqueeze(op.input(i), 0));
  call.SetAll(op.attrs()).Run(outputs);
  return true;
}

constexpr CpuKernel kLiftedKernel{.run = LiftedKernel};
constexpr GradientRule kLiftedRule = GradientRule::Jointly(Reads::kInputs, PullLifted).WithForward(PushLifted);

constexpr OpDef kLiftedOp{.name = "Lift",
                          .inputs = {1, Arity::kAny},
                          .outputs = OpDef::kAnyOutputs,
                          .attrs = {&attr::kScalarFunction},
                          .shape_rule = LiftedShapes,
                          .decomposition = DecomposeLifted,
                          .cpu_kernel = &kLiftedKernel,
                          .gradient = &kLiftedRule,
                          .batching = BatchLifted};

}  // namespace

void CallLifted(const LiftedFunction::Ptr& function, absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) {
  OpCall(kLiftedOp).AddAll(inputs).Set(attr::kScalarFunction, function).Run(outputs);
}

}  // namespace spool::internal
