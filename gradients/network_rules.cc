// The rules for products, convolution, pooling and softmax.
#include <spool/abstract/op_call.h>
#include <spool/gradients/rule_tables.h>
#include <spool/ops/attributes.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>

namespace spool::internal {
namespace {

using namespace ops;  // NOLINT(google-build-using-namespace): the table is easier to read without the prefix.

// Runs a relative of the step's op over the same windows, to give the cotangent of `input`.
template <class... Operands>
Tensor Windowed(const OpDef& relative, const Step& s, int input, const Operands&... operands) {
  const Attribute shape(&attr::kShape, s.shape(input));
  return OpCall(relative, operands...).SetDeclared(s.attrs()).SetDeclared(Attrs({&shape, 1})).Run();
}

Tensor MaxPoolRule(const Step& s) {
  const auto planes = [&](const Tensor& x) { return Flatten(x, -s.attr(attr::kKernelSize).size()); };
  const Tensor zeros = planes(Zeros(s.shape(0), s.dtype(0)));
  return Reshape(ScatterAdd(zeros, planes(s.output(1)), planes(s.g()), -1), s.shape(0));
}

Tensor RowSum(const Tensor& x) { return Sum(x, -1, {.keep_dims = true}); }

// A masked entry has a weight of 0, and must stay out of the sum whatever its cotangent.
Tensor SoftmaxRule(const Step& s) { return ChainProduct(s.y(), s.g() - RowSum(ChainProduct(s.g(), s.y()))); }

// clang-format off
constexpr RuleEntry kRules[] = {
    {kMatMul,         {Reads::kB, [](const Step& s) { return MatMul(s.g(), Transpose(s.b())); }},
                      {Reads::kA, [](const Step& s) { return MatMul(Transpose(s.a()), s.g()); }}},
    {kLinear,         {Reads::kB, [](const Step& s) { return MatMul(s.g(), s.b()); }},
                      {Reads::kA, [](const Step& s) { return MatMul(Transpose(s.g()), s.a()); }},
                      {Reads::kNothing, [](const Step& s) { return s.g(); }}},

    {kConv,           {Reads::kB, [](const Step& s) { return Windowed(kConvInputGrad, s, 0, s.g(), s.b()); }},
                      {Reads::kA, [](const Step& s) { return Windowed(kConvWeightGrad, s, 1, s.a(), s.g()); }}},
    {kConvInputGrad,  {Reads::kB, [](const Step& s) { return Windowed(kConv, s, 0, s.g(), s.b()); }},
                      {Reads::kA, [](const Step& s) { return Windowed(kConvWeightGrad, s, 1, s.g(), s.a()); }}},
    {kConvWeightGrad, {Reads::kB, [](const Step& s) { return Windowed(kConvInputGrad, s, 0, s.b(), s.g()); }},
                      {Reads::kA, [](const Step& s) { return Windowed(kConv, s, 1, s.a(), s.g()); }}},

    {kMaxPool,        Reads::kOutput,  [](const Step& s) { return MaxPoolRule(s); }},
    {kAvgPool,        Reads::kNothing, [](const Step& s) { return Windowed(kAvgPoolGrad, s, 0, s.g()); }},
    {kAvgPoolGrad,    Reads::kNothing, [](const Step& s) { return Windowed(kAvgPool, s, 0, s.g()); }},

    {kSoftmax,        Reads::kOutput,  [](const Step& s) { return SoftmaxRule(s); }},
    {kLogSoftmax,     Reads::kOutput,  [](const Step& s) { return s.g() - ChainProduct(Exp(s.y()), RowSum(s.g())); }},
};
// clang-format on

}  // namespace

absl::Span<const RuleEntry> NetworkRules() { return kRules; }

}  // namespace spool::internal
