// The rules for products, convolution, pooling and the fused ops.
#include <spool/abstract/op_call.h>
#include <spool/gradients/rule_tables.h>
#include <spool/ops/attention.h>
#include <spool/ops/attributes.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/logic.h>
#include <spool/ops/slice.h>
#include <spool/ops/softmax.h>

#include <algorithm>

namespace spool::internal {
namespace {

using namespace ops;  // NOLINT(google-build-using-namespace): the table is easier to read without the prefix.

// Runs a relative of the step's op over the same windows, to give the cotangent of `input`.
template <class... Operands>
Tensor Windowed(const OpDef& relative, const Step& s, int input, const Operands&... operands) {
  const Attribute shape(&attr::kShape, s.shape(input));
  return OpCall(relative, operands...).SetDeclared(s.attrs()).SetDeclared(Attrs({&shape, 1})).Run();
}

// MatMul(a, b), to be summed to `shape`. If the examples share that matrix, the batch joins the inner axis, so that no
// matrix is made for each example.
Tensor ProductFor(const Shape& shape, const Tensor& a, const Tensor& b) {
  const int64_t rows = a.dim(-2);
  const int64_t inner = a.dim(-1);
  const int64_t columns = b.dim(-1);
  const int rank = std::max(a.rank(), b.rank());
  // Joining copies the operands, which is the greater cost for a small result.
  if (rank == 2 || std::min(a.rank(), b.rank()) < 2 || inner >= std::min(rows, columns)) return MatMul(a, b);
  Shape leading = a.shape().First(a.rank() - 2);
  BroadcastWith(leading, b.shape().First(b.rank() - 2));
  const Shape wanted = Shape::Filled(rank - shape.size(), 1).Then(shape);
  Axes kept;
  Axes summed;
  for (int axis = 0; axis < leading.size(); ++axis) (wanted[axis] == leading[axis] ? kept : summed).push_back(axis);
  if (summed.empty()) return MatMul(a, b);

  // [..., inner, n] -> [kept..., summed and inner, n].
  const auto joined = [&](const Tensor& x) {
    const Tensor whole = BroadcastTo(x, leading.Then({inner, x.dim(-1)}));
    return Reshape(Permute(whole, kept.Then(summed).Then({rank - 2, rank - 1})),
                   leading.Permuted(kept).Then({leading.Permuted(summed).Product() * inner, x.dim(-1)}));
  };
  return Reshape(MatMul(Transpose(joined(Transpose(a))), joined(b)), shape);
}

void LinearRule(const Step& s, absl::Span<Tensor> cotangents) {
  const bool of_bias = s.num_inputs() == 3 && s.needs(2);
  if (s.needs(0)) cotangents[0] = MatMul(s.g(), s.b());
  if (s.needs(1) && of_bias) return OpCall(kLinearGrad, s.g(), s.a()).Run(cotangents.subspan(1));
  if (s.needs(1)) cotangents[1] = MatMul(Transpose(s.g()), s.a());
  if (of_bias) cotangents[2] = s.g();
}

void NormalizeRule(const Step& s, absl::Span<Tensor> cotangents) {
  OpCall(kNormalizeGrad, s.a(), s.b(), s.g()).SetAll(s.attrs()).Run(cotangents);
}

void AttentionRule(const Step& s, absl::Span<Tensor> cotangents) {
  TensorList inputs;
  for (int i = 0; i < s.num_inputs(); ++i) inputs.push_back(s.input(i));
  OpCall(kAttentionGrad).AddAll(inputs).Add(s.g()).SetAll(s.attrs()).Run(cotangents.first(3));
  if (HasMask(s.def(), s.num_inputs(), s.attrs()) && s.needs(3))
    cotangents[3] = AttentionScoresGrad(inputs, s.g(), s.attrs());
}

// The hidden state that each time of a recurrent layer met: `first`, and then all of the step's but the last.
Tensor StatesBefore(const Step& s, const Tensor& first) {
  const Tensor start = Unsqueeze(first, 0);
  return s.attr(attr::kReverse) ? Concat({Slice(s.y(), 0, 1, INT64_MAX), start})
                                : Concat({start, Slice(s.y(), 0, 0, -1)});
}

void GruRule(const Step& s, absl::Span<Tensor> cotangents) {
  const Tensor before = StatesBefore(s, s.input(3));
  OpCall back(kGruGrad, s.input(0), s.input(1), s.output(1), before, s.g(0));
  if (const Tensor& of_sums = s.record().cotangents[1]; of_sums.defined()) back.Add(of_sums);
  Tensor results[3];
  back.SetAll(s.attrs()).Run(results);
  cotangents[0] = results[0];
  cotangents[3] = results[2];
  if (!s.needs(1) && !s.needs(2)) return;
  OpCall(kLinearGrad, Flatten(results[1], 0, 1), Flatten(before, 0, 1)).Run(cotangents.subspan(1, 2));
}

void LstmRule(const Step& s, absl::Span<Tensor> cotangents) {
  const auto given = s.record().cotangents;
  OpCall back(kLstmGrad, s.output(2), s.input(1), s.input(3), s.output(1));
  for (int i = 0; i < 2; ++i) back.Add(given[i].defined() ? Tensor(given[i]) : ZerosLike(s.output(i)));
  if (given[2].defined()) back.Add(given[2]);
  Tensor results[3];
  back.SetAll(s.attrs()).Run(results);
  cotangents[0] = results[0];
  cotangents[2] = results[1];
  cotangents[3] = results[2];
  if (!s.needs(1)) return;
  cotangents[1] = MatMul(Transpose(Flatten(results[0], 0, 1)), Flatten(StatesBefore(s, s.input(2)), 0, 1));
}

// clang-format off
constexpr RuleEntry kNetworkRules[] = {
    {kMatMul,         {Reads::kB, [](const Step& s) { return ProductFor(s.shape(0), s.g(), Transpose(s.b())); }},
                      {Reads::kA, [](const Step& s) { return ProductFor(s.shape(1), Transpose(s.a()), s.g()); }}},
    {kLinear,         GradientRule::Jointly({Reads::kB, Reads::kA, Reads::kNothing}, LinearRule)},

    {kConv,           {Reads::kB, [](const Step& s) { return Windowed(kConvInputGrad, s, 0, s.g(), s.b()); }},
                      {Reads::kA, [](const Step& s) { return Windowed(kConvWeightGrad, s, 1, s.a(), s.g()); }}},
    {kConvInputGrad,  {Reads::kB, [](const Step& s) { return Windowed(kConv, s, 0, s.g(), s.b()); }},
                      {Reads::kA, [](const Step& s) { return Windowed(kConvWeightGrad, s, 1, s.g(), s.a()); }}},
    {kConvWeightGrad, {Reads::kB, [](const Step& s) { return Windowed(kConvInputGrad, s, 0, s.b(), s.g()); }},
                      {Reads::kA, [](const Step& s) { return Windowed(kConv, s, 1, s.a(), s.g()); }}},

    {kMaxPool,        Reads::kOutput,  [](const Step& s) { return Windowed(kMaxPoolGrad, s, 0, s.g(), s.output(1)); }},
    {kAvgPool,        Reads::kNothing, [](const Step& s) { return Windowed(kAvgPoolGrad, s, 0, s.g()); }},
    {kAvgPoolGrad,    Reads::kNothing, [](const Step& s) { return Windowed(kAvgPool, s, 0, s.g()); }},

    // The gradient of a fused op is another, which has no rule: higher orders go through its decomposition.
    {kSoftmax,        Reads::kOutput,  [](const Step& s) { return OpCall(kSoftmaxGrad, s.g(), s.y()).Run(); }},
    {kLogSoftmax,     Reads::kOutput,  [](const Step& s) { return OpCall(kLogSoftmaxGrad, s.g(), s.y()).Run(); }},
    {kLogSumExp,      Reads::kInput | Reads::kOutput, [](const Step& s) { return ChainProduct(Unsqueeze(Where(IsInf(s.y()), 0, s.g()), -1), Softmax(s.x(), -1)); }},
    {kClassLoss,      Reads::kInputs,  [](const Step& s) { return OpCall(kClassLossGrad, s.a(), s.b(), s.g()).SetAll(s.attrs()).Run(); }},
    {kNormalize,      GradientRule::Jointly(Reads::kA | Reads::kB, NormalizeRule)},
    {kAttention,      GradientRule::Jointly(Reads::kInputs, AttentionRule)},
    {kLstm,           GradientRule::Jointly(Reads::kInputs | Reads::kOutput, LstmRule)},
    {kGru,            GradientRule::Jointly(Reads::kInputs | Reads::kOutput, GruRule)},
};
// clang-format on

}  // namespace

absl::Span<const RuleEntry> NetworkRules() { return kNetworkRules; }

}  // namespace spool::internal
