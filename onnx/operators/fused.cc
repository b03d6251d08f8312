// Exporters write norms, attention and activations out as many nodes. These run them as Spool's fused ops.
#include <spool/onnx/import/operators.h>
#include <spool/ops/activation.h>
#include <spool/ops/attention.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/norm.h>
#include <spool/ops/softmax.h>

namespace spool::internal::onnx {
namespace {

// For inputs that the fused op does not take, which only a call can tell.
Values Unfused(const Call& c) { return c.frame().Run(c.Body("steps"), {}); }

bool IsNumber(const Call& c, int i) { return c.value(i).known && c.x(i).size() == 1 && c.x(i).rank() <= 1; }
bool IsAlongLastAxis(const Call& c) { return c.Int("axis") == -1 || c.Int("axis") == c.x().rank() - 1; }

Values FusedLayerNorm(const Call& c) {
  const TensorSpec line{c.x().dtype(), c.x().dim(-1)};
  if (!IsFloating(line.dtype) || !IsAlongLastAxis(c) || !IsNumber(c, 1) || c.x(2).spec() != line ||
      c.x(3).spec() != line)
    return Unfused(c);
  return LayerNorm(c.x(), c.x(2), c.x(3), {c.ReadNumber(1)});
}

Values FusedLinear(const Call& c) {
  if (c.x(1).rank() != 2 || c.x(2).spec() != TensorSpec{c.x().dtype(), c.x(1).dim(1)}) return Unfused(c);
  return Linear(c.x(), Transpose(c.x(1)), c.x(2));
}

// The inputs are the query, the transposed key and the value, and then any mask and any divisor or factor.
template <bool kDivides>
Values FusedAttention(const Call& c) {
  const Tensor query = c.x();
  const Tensor mask = c.Optional(3);
  const auto is_like_query = [&](const Tensor& x) {
    return x.rank() == 4 && x.dtype() == query.dtype() && x.shape().First(2) == query.shape().First(2) && x.size() > 0;
  };
  if (!IsFloating(query.dtype()) || !is_like_query(query) || !is_like_query(c.x(1)) || !is_like_query(c.x(2)) ||
      !IsAlongLastAxis(c) || (c.Has(4) && !IsNumber(c, 4))) {
    return Unfused(c);
  }
  const Shape scores = query.shape().With(3, c.x(1).dim(3));
  if (Shape both = scores;
      mask.defined() && (mask.dtype() != query.dtype() || !BroadcastWith(both, mask.shape()) || both != scores))
    return Unfused(c);
  const double number = c.Has(4) ? c.ReadNumber(4) : 1;
  return Attention(query, Transpose(c.x(1)), c.x(2), {.mask = mask, .scale = kDivides ? 1 / number : number});
}

Values FusedGelu(const Call& c) { return Gelu(c.x()); }
Values FusedLogSoftmax(const Call& c) { return LogSoftmax(c.x(), c.Int("axis")); }

// The first that matches is taken.
// clang-format off
constexpr Operator kFusedOperators[] = {
    {"Add(Mul(Div(Sub(a,ReduceMean(a)),Sqrt(Add(ReduceMean(Pow(Sub(a,ReduceMean(a)),2)),b))),c),d)", FusedLayerNorm},
    {"Sub(Sub(a,ReduceMax(a)),Log(ReduceSum(Exp(Sub(a,ReduceMax(a))))))", FusedLogSoftmax},
    {"Mul(Mul(a,Add(Erf(Div(a,1.41421356)),1)),0.5)",  FusedGelu},
    {"Mul(Mul(a,0.5),Add(Erf(Div(a,1.41421356)),1))",  FusedGelu},
    {"Mul(a,Mul(Add(Erf(Div(a,1.41421356)),1),0.5))",  FusedGelu},
    {"MatMul(Softmax(Add(Div(MatMul(a,b),e),d)),c)",   FusedAttention<true>},
    {"MatMul(Softmax(Add(Mul(MatMul(a,b),e),d)),c)",   FusedAttention<false>},
    {"MatMul(Softmax(Add(MatMul(a,b),d)),c)",          FusedAttention<false>},
    {"MatMul(Softmax(Div(MatMul(a,b),e)),c)",          FusedAttention<true>},
    {"MatMul(Softmax(Mul(MatMul(a,b),e)),c)",          FusedAttention<false>},
    {"MatMul(Softmax(MatMul(a,b)),c)",                 FusedAttention<false>},
    {"Add(MatMul(a,b),c)",                             FusedLinear},
};
// clang-format on

}  // namespace

absl::Span<const Operator> FusedOperators() { return kFusedOperators; }

}  // namespace spool::internal::onnx
