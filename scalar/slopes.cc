#include <spool/base/static_mutex.h>
#include <spool/gradients/registry.h>
#include <spool/graph/trace/tracer.h>
#include <spool/ir/scalar/scalarize.h>
#include <spool/scalar/slopes.h>

#include <absl/cleanup/cleanup.h>

#include <mutex>

namespace spool::internal {
namespace {

ScalarGraph TraceSlope(const OpDef& op, int operand) {
  // The result lasts as long as the process, so nothing of the caller's may bear on it.
  const absl::Cleanup restore = [outer = std::exchange(ambient, {})] { ambient = outer; };
  const DeviceScope on_host(Device::Cpu());
  Specs specs(4, {DType::kF64, {}});
  if (&op == &ops::kWhere) specs[0].dtype = DType::kBool;
  const auto slope = [&](absl::Span<Tensor> traced) {
    std::vector<StepValue> values;
    for (const Tensor& value : traced) values.push_back({.saved = value, .dtype = value.dtype()});
    const absl::Span<const StepValue> all(values);
    const Formula formula = GradientRegistry::Default().Find(op)->formula(operand);
    const Operand result = formula.compute == nullptr
                               ? Operand(0)
                               : formula.compute(Step({op, {}, all.first(op.inputs.least), all.last(1)}));
    return TensorList{result.number() ? Immediate(*result.number(), DType::kF64) : result.tensor()};
  };
  PublicCall call("Lift");
  constexpr int64_t kAnyCost = 1 << 20;
  return Scalarize(TraceFlat(call, slope, specs), {kAnyCost, kAnyCost}).value();
}

}  // namespace

const ScalarGraph& SlopeOf(ScalarOp op, int operand) {
  // Never destroyed, so that the destructors of static objects can differentiate.
  static constinit std::atomic<const ScalarGraph*> slopes[kNumCoreOps + kNumElementwiseOps][3] = {};
  static constinit StaticMutex mutex;
  std::atomic<const ScalarGraph*>& slope = slopes[op][operand];
  if (slope == nullptr) {
    const std::lock_guard lock(mutex);
    if (slope == nullptr) slope = new ScalarGraph(TraceSlope(*ops::All()[op], operand));
  }
  return *slope;
}

}  // namespace spool::internal
