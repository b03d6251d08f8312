// Which op has which writer, and the maps and reductions.
#include <spool/backends/c/c_expression.h>
#include <spool/backends/c/c_ops.h>
#include <spool/ops/attributes.h>

#include <cmath>

namespace spool::internal {
namespace {

void WriteMap(CKernel& kernel, const GraphNode& node) {
  KernelDescription loop{.shape = kernel.out().spec.shape, .num_inputs = static_cast<int>(node.inputs.size())};
  loop.steps.push_back({node.op, {}});
  for (int i = 0; i < loop.num_inputs; ++i) {
    loop.dtypes.push_back(kernel.in(i).spec.dtype);
    loop.steps[0].operands.push_back(i);
  }
  loop.dtypes.push_back(kernel.out().spec.dtype);
  loop.outputs = {loop.num_inputs};
  WriteLoop(kernel, loop);
}

void WriteReduction(CKernel& kernel, const GraphNode& node) {
  const TensorSpec& x = kernel.in(0).spec;
  WriteLoop(kernel, {x.shape, 1, {x.dtype}, {}, {0}, {{node.op, node.attr(attr::kAxes), kernel.out().spec}}});
}

// Gives the expression for each value of the loop at one place.
std::vector<std::string> WriteSteps(CKernel& kernel, const KernelDescription& loop, const CIndex& index) {
  std::vector<std::string> values;
  for (const CArray& input : kernel.inputs()) values.push_back(input.At(index));
  for (const KernelDescription::Step& step : loop.steps) {
    std::vector<std::string> operands;
    for (const int operand : step.operands) operands.push_back(values[operand]);
    const DType from = loop.dtypes[step.operands.back()];
    const DType to = loop.dtypes[values.size()];
    kernel.Line("const ", CTypeOf(to), " ", values.emplace_back(kernel.NewName("v")), " = ",
                step.op == &ops::kCast
                    ? CConversion(kernel.definitions(), from, to, operands[0])
                    : CExpression(kernel.definitions(), static_cast<ScalarOp>(step.op->id), from, operands),
                ";");
  }
  return values;
}

void WriteReducingLoop(CKernel& kernel, const KernelDescription& loop) {
  using enum ops::PrimitiveId;
  // Many small processors have no f64, so only a sum that is long enough to lose digits uses it.
  constexpr int64_t kLongSum = 256;
  const auto& [op, axes, result] = *loop.reduction;
  const ScalarOp fold = op->id == kMaxId ? kMaximumId : op->id == kMinId ? kMinimumId : kAddId;
  const int64_t count = loop.shape.Product() / result.shape.Product();
  const DType dtype = fold == kAddId && result.dtype == DType::kF32 && count > kLongSum ? DType::kF64 : result.dtype;
  std::string start = "0";
  if (fold != kAddId) {
    start = IsFloating(dtype) ? CLiteral(fold == kMaximumId ? -HUGE_VAL : HUGE_VAL, dtype)
                              : CLiteral(fold == kMaximumId ? MinInteger(dtype) : MaxInteger(dtype));
  }

  CIndex index(loop.shape.size(), "0");
  CIndex kept;
  for (int axis = 0; axis < loop.shape.size(); ++axis) {
    if (!axes.Contains(axis)) index[axis] = kernel.Loop(loop.shape[axis]);
    if (!axes.Contains(axis) || result.shape.size() == loop.shape.size()) kept.push_back(index[axis]);
  }
  const int depth = kernel.depth();
  kernel.Line(CTypeOf(dtype), " total = ", start, ";");
  for (int axis = 0; axis < loop.shape.size(); ++axis) {
    if (axes.Contains(axis)) index[axis] = kernel.Loop(loop.shape[axis]);
  }
  const std::string term = WriteSteps(kernel, loop, index)[loop.outputs[0]];
  kernel.Line("total = ", CExpression(kernel.definitions(), fold, dtype, {"total", term}), ";");
  kernel.CloseTo(depth);
  if (op->id == kMeanId) kernel.Line("total /= ", CLiteral(static_cast<double>(count), dtype), ";");
  kernel.Line(kernel.out().At(kept), " = ", CConversion(kernel.definitions(), dtype, result.dtype, "total"), ";");
}

}  // namespace

void WriteLoop(CKernel& kernel, const KernelDescription& loop) {
  if (loop.reduction.has_value()) return WriteReducingLoop(kernel, loop);
  const CIndex index = kernel.Loops(loop.shape);
  const std::vector<std::string> values = WriteSteps(kernel, loop, index);
  for (size_t i = 0; i < loop.outputs.size(); ++i)
    kernel.Line(kernel.outputs()[i].At(index), " = ", values[loop.outputs[i]], ";");
}

void WriteCopy(CCode& code, const CArray& from, const CArray& to) {
  if (from == to || to.spec.shape.Product() == 0) return;
  const int depth = code.depth();
  const CIndex index = code.Loops(to.spec.shape);
  code.Line(to.At(index), " = ", from.At(index), ";");
  code.CloseTo(depth);
}

void WriteZeros(CCode& code, const CArray& to) { WriteCopy(code, {"", {}, {}, "0"}, to); }

COpWriter FindCWriter(const OpDef& op) {
  using enum ops::PrimitiveId;
  if (op.view != nullptr) return &op != &ops::kViewAsReal && &op != &ops::kViewAsComplex ? WriteReshape : nullptr;
  if (IsBuiltInElementwise(op)) return HasCExpression(static_cast<ScalarOp>(op.id)) ? WriteMap : nullptr;
  switch (op.id) {
      // clang-format off
    case kCastId: return WriteMap;
    case kSumId: case kMeanId: case kMaxId: case kMinId: return WriteReduction;
    case kIotaId: return WriteIota;
    case kCheckDivisorId: case kCheckRangeId: case kAssertId: return WriteCheck;
    case kFlipId: return WriteFlip;
    case kUnsliceId: return WriteUnslice;
    case kUpdateSliceId: return WriteUpdateSlice;
    case kConcatId: return WriteConcat;
    case kGatherId: case kScatterId: case kScatterAddId: return WriteIndexing;
    case kArgMaxId: case kArgMinId: return WriteArgExtreme;
    case kArgSortId: return WriteArgSort;
    case kCumSumId: case kCumProdId: case kLogCumSumExpId: case kRecurrenceId: return WriteRunningTotal;
    case kMatMulId: return WriteMatMul;
    case kConvId: case kConvInputGradId: case kConvWeightGradId: return WriteConvolution;
    case kMaxPoolId: case kAvgPoolId: case kAvgPoolGradId: return WritePooling;
    case kRandomUniformId: case kRandomIntegerId: return WriteDraw;
      // clang-format on
    default: return nullptr;
  }
}

}  // namespace spool::internal
