#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/gradients/chain_rule.h>
#include <spool/gradients/registry.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/reduce.h>

namespace spool::internal {
namespace {

// Undefined if the slope is the number 0.
Tensor TimesSlope(Operand&& direction, Operand&& slope) {
  if (slope.number()) {
    const double factor = slope.number()->ToDouble();
    if (factor == 0) return {};
    if (factor == 1) return direction.arg().Take();
    return factor == -1 ? -std::move(direction) : ChainProduct(std::move(direction), factor);
  }
  if (slope.tensor().dtype() == DType::kBool) return Where(std::move(slope), std::move(direction), 0);
  return Elementwise(ops::kChainProduct, direction, slope);
}

// Whether a slope is rounded at all, rather than a constant, a mask or an operand.
bool IsComputed(const OpDef& def, Formula formula) {
  return formula.reads != Reads::kNothing && &def != &ops::kMul && &def != &ops::kChainProduct && &def != &ops::kRelu &&
         &def != &ops::kWhere;
}

// The op that is all of the built-in slope of an activation, or null.
const OpDef* SlopeOp(const OpDef& def) {
  switch (def.id) {
    case ops::kTanhId: return &ops::kTanhSlope;
    case ops::kSigmoidId: return &ops::kSigmoidSlope;
    case ops::kGeluId: return &ops::kGeluSlope;
    case ops::kGeluTanhId: return &ops::kGeluTanhSlope;
    default: return nullptr;
  }
}

// A slope, or a step towards it, can leave the range of f16 although its product with the direction does not.
Tensor AlongWidenedSlope(Formula formula, const Step& step, Operand&& direction) {
  const OpDef* slope = SlopeOp(step.def());
  if (slope != nullptr && formula.compute == GradientRegistry::Default().Find(step.def())->formula(0).compute &&
      direction.tensor().spec() == step.x().spec()) {
    return OpCall(ops::kTimesSlope, direction.tensor(), step.x()).Set(attr::kActivation, slope->name).Run();
  }
  Step::Record record = step.record();
  PooledVector<StepValue> values(record.inputs.begin(), record.inputs.end());
  values.insert(values.end(), record.outputs.begin(), record.outputs.end());
  for (StepValue& value : values) {
    if (value.saved.defined()) value.saved = Widen(value.saved);
    value.dtype = Widened(value.dtype);
  }
  record.inputs = absl::MakeConstSpan(values).first(step.num_inputs());
  record.outputs = absl::MakeConstSpan(values).subspan(step.num_inputs());
  const DType dtype = direction.tensor().dtype();
  const Tensor product = TimesSlope(std::move(direction), formula.compute(Step(record)));
  return product.defined() ? Cast(product, dtype) : product;
}

}  // namespace

Tensor FromFormula(const GradientRule* rule, const Step& step, int input, Operand&& direction) {
  const Formula formula = rule != nullptr ? rule->formula(input) : Formula();
  if (formula.compute == nullptr) return MissingRule(step.def(), input);
  if (step.def().op_class == OpClass::kElementwise) {
    const auto along_slope = [&] {
      if (IsHalf(step.dtype(input)) && IsComputed(step.def(), formula)) [[unlikely]] {
        return AlongWidenedSlope(formula, step, std::move(direction));
      }
      return TimesSlope(std::move(direction), formula.compute(step));
    };
    return direction.tensor().size() >= Deferral::kMinElements ? Fused(along_slope) : along_slope();
  }
  Operand result = formula.compute(step);
  if (!result.number()) return result.arg().Take();
  return PublicCall(step.def().name)
      .Refuse("the rule for ", step.def().name, " gave a slope, but it is not elementwise");
}

void Accumulate(Tensor& sum, Tensor&& term) {
  if (!sum.defined()) {
    sum = std::move(term);
  } else if (term.defined()) {
    sum = std::move(sum) + std::move(term);
  }
}

Tensor MissingRule(const OpDef& def, int input) {
  return PublicCall(def.name).Fail(absl::UnimplementedError(
      Text("the op ", def.name, " has no gradient rule for input ", input,
           "; register one in a GradientRegistry, set the op's `gradient`, or pass that input through StopGradient")));
}

Tensor FitCotangent(const char* op, int input, const TensorSpec& wanted, const Tensor& cotangent) {
  if (!cotangent.defined()) return Zeros(wanted.shape, wanted.dtype);
  Shape both = cotangent.shape();
  if (CarriesError(cotangent) ||
      (cotangent.dtype() == wanted.dtype && BroadcastWith(both, wanted.shape) && both == cotangent.shape())) {
    return SumTo(cotangent, wanted.shape);
  }
  return PublicCall(op).Refuse("the rule for ", op, " gave ", cotangent, " for input ", input, ", which is ", wanted);
}

void PullBack(const GradientRule* rule, const Step& step, Tensor& first, absl::Span<Tensor> cotangents) {
  const bool joint = rule != nullptr && rule->joint() != nullptr;
  if (joint) rule->joint()(step, cotangents);
  int last = step.num_inputs() - 1;
  while (last > 0 && !step.needs(last)) --last;
  for (int i = 0; i <= last; ++i) {
    if (!step.needs(i)) continue;
    Tensor& cotangent = cotangents[i];
    if (!joint) {
      const bool use_up = i == last && step.def().op_class == OpClass::kElementwise;
      cotangent = FromFormula(rule, step, i, use_up ? Operand(std::exchange(first, {})) : Operand(first));
    }
    if (!cotangent.defined() || CarriesError(cotangent)) continue;
    if (!step.Fits(i, cotangent)) {
      cotangent = FitCotangent(step.def().name, i, {step.dtype(i), step.shape(i)}, cotangent);
    }
  }
}

}  // namespace spool::internal
