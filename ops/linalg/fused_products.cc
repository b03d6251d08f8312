// Linear, and Conv with an optional bias, followed by the unary op that `activation` names, if it names one. Only the
// passes over graphs make these ops.
#include <spool/abstract/op_call.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>

namespace spool {
namespace {

using internal::Invalid;

absl::Status CheckActivation(const AbstractOperation& op) {
  const std::string& name = op.attr(attr::kActivation);
  const OpDef* activation = ops::Find(name);
  return name.empty() || (activation != nullptr && internal::IsActivation(*activation))
             ? absl::OkStatus()
             : Invalid("the activation is not a unary op");
}

absl::Status FusedLinearShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  SPOOL_RETURN_IF_ERROR(CheckActivation(op));
  return ops::kLinear.shape_rule(op, outputs);
}

absl::Status FusedConvShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  SPOOL_RETURN_IF_ERROR(CheckActivation(op));
  if (op.num_inputs() == 3 && op.input(2).size() != op.input(1).dim(0)) {
    return Invalid("the bias ", op.input(2), " does not fit");
  }
  return ops::kConv.shape_rule(op, outputs);
}

void DecomposeFusedProduct(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const OpDef& product = &op.def() == &ops::kFusedConv ? ops::kConv : ops::kLinear;
  Tensor y = OpCall(product, op.input(0), op.input(1)).SetDeclared(op.attrs()).Run();
  if (op.num_inputs() == 3) {
    y += Reshape(op.input(2), Shape::Filled(op.input(0).rank() - 1, 1).With(0, op.input(2).size()));
  }
  const OpDef* activation = ops::Find(op.attr(attr::kActivation));
  outputs[0] = activation != nullptr ? OpCall(*activation, std::move(y)).Run() : std::move(y);
}

}  // namespace

constinit const OpDef ops::kFusedLinear{.name = "FusedLinear",
                                        .id = kFusedLinearId,
                                        .op_class = OpClass::kFused,
                                        .inputs = {2, 3},
                                        .attrs = {&attr::kActivation},
                                        .shape_rule = FusedLinearShape,
                                        .decomposition = DecomposeFusedProduct,
                                        .precision = Precision::kDecomposed};

constinit const OpDef ops::kFusedConv{
    .name = "FusedConv",
    .id = kFusedConvId,
    .op_class = OpClass::kFused,
    .inputs = {2, 3},
    .attrs = {&attr::kStride, &attr::kPadding, &attr::kDilation, &attr::kGroups, &attr::kActivation},
    .shape_rule = FusedConvShape,
    .decomposition = DecomposeFusedProduct,
    .precision = Precision::kDecomposed};

bool internal::IsActivation(const OpDef& op) {
  return IsBuiltInElementwise(op) && KeepsDType(op) && op.inputs.least == 1;
}

}  // namespace spool
