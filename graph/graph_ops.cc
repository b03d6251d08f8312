#include <spool/abstract/op_call.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/kernels/elementwise.h>
#include <spool/gradients/rule.h>
#include <spool/graph/control/higher_order.h>
#include <spool/graph/graph_ops.h>
#include <spool/ops/attributes.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/shape_rules.h>
#include <spool/transforms/custom_gradient.h>

namespace spool {
namespace {

using internal::Invalid;

constexpr GradientRule kSlopeOfOne{Reads::kNothing, [](const Step&) { return 1; }};
constexpr CpuKernel kLinearKernel{.run = internal::LinearKernel, .takes_strides = true};
constexpr CpuKernel kConvKernel{.run = internal::ConvKernel};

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

constinit const OpDef ops::kBarrier{.name = "Barrier",
                                    .op_class = OpClass::kElementwise,
                                    .shape_rule = SameAsInputShape,
                                    .view = SameLayoutView,
                                    .gradient = &kSlopeOfOne};

constinit const OpDef ops::kFusedLoop{.name = "FusedLoop",
                                      .op_class = OpClass::kFused,
                                      .inputs = {0, Arity::kAny},
                                      .outputs = OpDef::kAnyOutputs,
                                      .attrs = {&attr::kFunction},
                                      .shape_rule = internal::CalledShapes,
                                      .decomposition = internal::CallAttribute};

constinit const OpDef ops::kFusedLinear{.name = "FusedLinear",
                                        .op_class = OpClass::kFused,
                                        .inputs = {2, 3},
                                        .attrs = {&attr::kActivation},
                                        .shape_rule = FusedLinearShape,
                                        .decomposition = DecomposeFusedProduct,
                                        .cpu_kernel = &kLinearKernel};

constinit const OpDef ops::kFusedConv{
    .name = "FusedConv",
    .op_class = OpClass::kFused,
    .inputs = {2, 3},
    .attrs = {&attr::kStride, &attr::kPadding, &attr::kDilation, &attr::kGroups, &attr::kActivation},
    .shape_rule = FusedConvShape,
    .decomposition = DecomposeFusedProduct,
    .cpu_kernel = &kConvKernel};

namespace internal {

const OpDef* FindGraphOp(std::string_view name) {
  for (const OpDef* op : {&ops::kBarrier, &ops::kFusedLoop, &ops::kFusedLinear, &ops::kFusedConv, &ops::kCheckpoint,
                          &ops::kCond, &ops::kScan, &ops::kWhile, &ops::kCustomGradient}) {
    if (name == op->name) return op;
  }
  return ops::Find(name);
}

bool IsActivation(const OpDef& op) { return IsBuiltInElementwise(op) && KeepsDType(op) && op.inputs.least == 1; }

absl::Status CalledShapes(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  return ResultsOf(op.attr(attr::kFunction), SpecsOf(InputsOf(op)), outputs);
}

void CallAttribute(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  op.attr(attr::kFunction)->Call(InputsOf(op), outputs);
}

}  // namespace internal
}  // namespace spool
