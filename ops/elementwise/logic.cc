#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/ops/cast.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/reduce.h>

namespace spool {

using internal::Elementwise;
using internal::PublicCall;

Tensor Equal(Operand a, Operand b) { return Elementwise(ops::kEqual, a, b); }
Tensor NotEqual(Operand a, Operand b) { return Elementwise(ops::kNotEqual, a, b); }
Tensor Less(Operand a, Operand b) { return Elementwise(ops::kLess, a, b); }
Tensor LessEqual(Operand a, Operand b) { return Elementwise(ops::kLessEqual, a, b); }
Tensor IsNan(Operand x) { return Elementwise(ops::kIsNan, x); }
Tensor IsInf(Operand x) { return Elementwise(ops::kIsInf, x); }
Tensor IsFinite(Operand x) { return Elementwise(ops::kIsFinite, x); }
Tensor LogicalNot(Operand x) { return Elementwise(ops::kLogicalNot, x); }
Tensor LogicalAnd(Operand a, Operand b) { return Elementwise(ops::kLogicalAnd, a, b); }
Tensor LogicalOr(Operand a, Operand b) { return Elementwise(ops::kLogicalOr, a, b); }
Tensor Where(Operand condition, Operand a, Operand b) { return internal::Promoted(ops::kWhere, {&condition, &a, &b}); }

Tensor Greater(Operand a, Operand b) {
  const PublicCall call("Greater");
  return Elementwise(ops::kLess, b, a);
}

Tensor GreaterEqual(Operand a, Operand b) {
  const PublicCall call("GreaterEqual");
  return Elementwise(ops::kLessEqual, b, a);
}

Tensor AllClose(const Tensor& a, const Tensor& b, const AllCloseOptions& options) {
  PublicCall call("AllClose", a, b);
  if (!(options.rtol >= 0 && options.atol >= 0)) {
    call.Refuse("the tolerances must not be negative, but they are ", options.rtol, " and ", options.atol);
  }
  if (call.failed()) return call.error();
  return internal::Fused([&] {
    const Tensor equal = options.equal_nan ? a == b || (IsNan(a) && IsNan(b)) : a == b;
    const Tensor wanted = Cast(b, Promote(b.dtype(), DType::kF64));
    const Tensor error = Abs(a - wanted);
    return All(equal || (IsFinite(error) && error <= options.atol + options.rtol * Abs(wanted)));
  });
}

}  // namespace spool
