#include <spool/gradients/rule.h>
#include <spool/graph/graph_ops.h>
#include <spool/ir/kernel_description.h>
#include <spool/ops/fft/fft_op.h>
#include <spool/ops/linalg/quantized_product.h>
#include <spool/ops/op_list.h>
#include <spool/ops/shape_rules.h>
#include <spool/transforms/custom_gradient.h>
#include <spool/transforms/nan_check.h>

namespace spool {
namespace {

constexpr GradientRule kSlopeOfOne{Reads::kNothing, [](const Step&) { return 1; }};

}  // namespace

constinit const OpDef ops::kBarrier{.name = "Barrier",
                                    .op_class = OpClass::kElementwise,
                                    .shape_rule = SameAsInputShape,
                                    .view = internal::SameLayoutView,
                                    .gradient = &kSlopeOfOne,
                                    .takes_complex = true};

const OpDef* internal::FindGraphOp(std::string_view name) {
  for (const OpDef* op : {&ops::kBarrier, &ops::kFusedLoop, &ops::kCheckpoint, &ops::kCond, &ops::kScan, &ops::kWhile,
                          &ops::kCustomGradient, &ops::kCheckFinite, &ops::kSurrogate, &ops::kCheckConverged,
                          &ops::kShareSchedule, &ops::kFft, &ops::kQuantizedProduct}) {
    if (name == op->name) return op;
  }
  return ops::Find(name);
}

}  // namespace spool
