#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/cast.h>
#include <spool/ops/complex/parts.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/elementwise/scalars.h>
#include <spool/ops/op_list.h>

#include <optional>

namespace spool {
namespace {

using internal::Domain;
using internal::Form;
using internal::Invalid;

struct Signature {
  Domain domain;
  Form form;

  int first_value() const { return form == Form::kSelect ? 1 : 0; }
};

Signature SignatureOf(const OpDef& def) {
#define SPOOL_SIGNATURE(Name, arity, domain, form) {Domain::domain, Form::form},
  static constexpr Signature kSignatures[] = {SPOOL_ELEMENTWISE_OPS(SPOOL_SIGNATURE)};
#undef SPOOL_SIGNATURE
  return kSignatures[def.id - internal::kNumCoreOps];
}

absl::Status ShapeFor(Signature signature, const AbstractOperation& op, TensorSpec& output) {
  const Tensor& first = op.input(signature.first_value());
  if (!InDomain(first.dtype(), signature.domain)) return Invalid("is not defined for ", first);
  if (signature.form == Form::kSelect && op.input(0).dtype() != DType::kBool) {
    return Invalid("the condition must be bool, but it is ", op.input(0));
  }
  output.dtype = signature.form == Form::kPredicate ? DType::kBool : first.dtype();
  output.shape = op.input(0).shape();
  for (int i = 1; i < op.num_inputs(); ++i) {
    const Tensor& input = op.input(i);
    if (input.dtype() != first.dtype()) return Invalid("the dtypes of ", first, " and ", input, " differ");
    if (input.shape() == output.shape || internal::BroadcastWith(output.shape, input.shape())) continue;
    return i == 1 ? Invalid("cannot broadcast ", op.input(0), " with ", input)
                  : Invalid("cannot broadcast ", op.input(0), " and ", op.input(1), " with ", input);
  }
  return absl::OkStatus();
}

absl::Status BuiltInShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  return ShapeFor(SignatureOf(op.def()), op, outputs[0]);
}

bool NeedsNoPromotion(const OpDef& def, const Tensor& a, const Tensor& b) {
  return a.defined() && b.defined() && a.dtype() == b.dtype() && IsFloating(a.dtype()) &&
         SignatureOf(def).domain != Domain::kBool;
}

// Promotion goes by category first: a scalar decides the dtype only if its category is above the tensors'.
int Category(DType dtype) { return IsFloating(dtype) ? 2 : (IsInteger(dtype) ? 1 : 0); }

// Sums and products wrap anyway. Any other op would give the wrong answer from an integer that has wrapped around.
bool IsModular(const OpDef& def) { return &def == &ops::kAdd || &def == &ops::kSub || &def == &ops::kMul; }

// The dtype in which `number` meets tensors of `dtype`.
DType WithNumber(const OpDef& def, DType dtype, Number number) {
  const bool compares = SignatureOf(def).form == Form::kPredicate;
  if (Category(number.dtype()) > Category(dtype)) {
    if (!IsFloating(number.dtype())) return DType::kI64;
    return compares ? DType::kF64 : DType::kF32;
  }
  if (IsFloating(dtype)) return compares && !internal::InRangeOf(dtype, number.ToDouble()) ? DType::kF64 : dtype;
  return IsModular(def) || internal::InRangeOf(dtype, number.ToDouble()) ? dtype : DType::kI64;
}

DType CommonDType(const OpDef& def, absl::Span<Operand* const> values) {
  const Signature signature = SignatureOf(def);
  if (signature.domain == Domain::kBool) return DType::kBool;
  DType dtype = DType::kBool;
  for (const Operand* value : values) {
    if (!value->number()) dtype = Promote(dtype, internal::PromotingDType(value->tensor()));
  }
  // Complex operands stay as they are, and the others take the dtype of their parts.
  dtype = RealDType(dtype);
  for (const Operand* value : values) {
    if (value->number()) dtype = WithNumber(def, dtype, *value->number());
  }
  return signature.domain == Domain::kFloating && !IsFloating(dtype) ? DType::kF32 : dtype;
}

}  // namespace

#define SPOOL_DEFINE_OP(Name, arity, ...)                                \
  constinit const OpDef ops::k##Name{.name = #Name,                      \
                                     .id = k##Name##Id,                  \
                                     .op_class = OpClass::kElementwise,  \
                                     .inputs = (arity),                  \
                                     .shape_rule = BuiltInShape,         \
                                     .aliasing = Aliasing::kElementwise, \
                                     .for_complex = internal::MapParts};
SPOOL_ELEMENTWISE_OPS(SPOOL_DEFINE_OP)
#undef SPOOL_DEFINE_OP

bool internal::BroadcastWith(Shape& shape, const Shape& other) {
  if (shape.size() < other.size()) shape = other.First(other.size() - shape.size()).Then(shape);
  const int skipped = shape.size() - other.size();
  for (int axis = 0; axis < other.size(); ++axis) {
    int64_t& size = shape[skipped + axis];
    if (size == 1) size = other[axis];
    if (other[axis] != size && other[axis] != 1) return false;
  }
  return true;
}

absl::Status FloatingElementwiseShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  return ShapeFor({Domain::kFloating, Form::kArithmetic}, op, outputs[0]);
}

Tensor internal::Elementwise(const OpDef& def, Operand& x) {
  if (!NeedsNoPromotion(def, x.tensor(), x.tensor())) return Promoted(def, {&x});
  return OpCall(def, std::move(x.arg())).Run();
}

Tensor internal::Elementwise(const OpDef& def, Operand& a, Operand& b) {
  if (!NeedsNoPromotion(def, a.tensor(), b.tensor())) return Promoted(def, {&a, &b});
  return OpCall(def, std::move(a.arg()), std::move(b.arg())).Run();
}

Tensor internal::Promoted(const OpDef& def, std::initializer_list<Operand*> operands) {
  const Signature signature = SignatureOf(def);
  const absl::Span<Operand* const> values =
      absl::MakeConstSpan(operands.begin() + signature.first_value(), operands.end());
  const DType dtype = CommonDType(def, values);
  OpCall call(def);
  if (signature.form == Form::kSelect) {
    Operand& condition = **operands.begin();
    call.Add(condition.number() ? internal::Immediate(*condition.number(), condition.number()->dtype())
                                : std::move(condition.arg()));
  }
  for (Operand* value : values) {
    if (value->number()) {
      // Arithmetic on halves keeps more of a number's precision than they hold, but an element must equal its number.
      const bool rounds = IsHalf(dtype) && signature.form == Form::kPredicate;
      call.Add(internal::Immediate(rounds ? internal::RoundedTo(dtype, value->number()->ToDouble()) : *value->number(),
                                   dtype));
    } else if (value->tensor().dtype() == dtype ||
               (IsComplex(value->tensor().dtype()) && signature.domain != Domain::kBool)) {
      call.Add(std::move(value->arg()));
    } else {
      const PublicCall promoting(def.name);
      call.Add(Cast(value->tensor(), dtype));
    }
  }
  return call.Run();
}

}  // namespace spool
