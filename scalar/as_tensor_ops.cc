#include <spool/abstract/op_call.h>
#include <spool/ir/scalar/scalar_function.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise/checks.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/slice.h>
#include <spool/scalar/as_tensor_ops.h>

namespace spool::internal {
namespace {

// A value is an f64 tensor with an element for each example.
struct BatchArithmetic {
  using Value = Tensor;

  static Tensor Constant(double value) { return Immediate(value, DType::kF64); }
  static Tensor Apply(ScalarOp op, DType dtype, const Tensor& a, const Tensor& b, const Tensor& c) {
    OpCall call(*ops::All()[op]);
    const Tensor* const operands[] = {&a, &b, &c};
    for (int i = 0; i < ArityOf(op); ++i)
      call.Add(Cast(*operands[i], op == ops::kWhereId && i == 0 ? DType::kBool : dtype));
    return Cast(call.Run(), DType::kF64);
  }
};

TensorList OutputsOf(const ScalarGraph& graph, const TensorList& elements) {
  TensorList values(graph.size());
  std::copy_n(elements.begin(), graph.num_inputs, values.begin() + ScalarGraph::Input(0));
  BatchArithmetic arithmetic;
  ReplayScalars(arithmetic, graph, values.data());
  TensorList outputs;
  for (const ScalarId output : graph.outputs) outputs.push_back(values[output]);
  return outputs;
}

}  // namespace

void DecomposeLifted(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const ScalarFunction& function = *ScalarFunction::In(op.attrs());
  const Shape batch = ScalarBatch(function, [&](int i) -> const Shape& { return op.input(i).shape(); }).shape();
  TensorList elements;
  for (int i = 0; i < op.num_inputs(); ++i) {
    const Tensor flat =
        Reshape(op.input(i), op.input(i).shape().First(batch.size()).Then(function.inputs()[i].Product()));
    std::ranges::move(Unstack(flat, -1), std::back_inserter(elements));
  }

  TensorList results;
  Tensor is_known;
  for (const ScalarFunction::Path& path : function.KnownPaths()) {
    Tensor holds = Immediate(true, DType::kBool);
    const TensorList conditions = OutputsOf(path.conditions, elements);
    for (size_t i = 0; i < conditions.size(); ++i)
      holds = holds && (path.outcomes[i] == '1' ? conditions[i] != 0 : conditions[i] == 0);
    TensorList own = OutputsOf(path.graph, elements);
    for (size_t i = 0; i < results.size(); ++i) own[i] = Where(holds, own[i], results[i]);
    results = std::move(own);
    is_known = is_known.defined() ? is_known || holds : holds;
  }
  if (function.branches())
    is_known = Assert(is_known, "these arguments take a branch that no call had taken when the graph was saved");

  absl::Span<Tensor> rest = absl::MakeSpan(results);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Shape& shape = function.outputs()[i];
    const absl::Span<Tensor> parts = rest.first(shape.Product());
    for (Tensor& part : parts) part = BroadcastTo(function.branches() ? Where(is_known, part, 0) : part, batch);
    outputs[i] = parts.empty() ? Zeros(batch.Then(shape), DType::kF64) : Reshape(Stack(parts, -1), batch.Then(shape));
    rest.remove_prefix(parts.size());
  }
}

}  // namespace spool::internal
