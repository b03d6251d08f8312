#include "tests/gradients/op_table.h"

#include <spool/ops/elementwise/checks.h>
#include <spool/ops/fft/fft_op.h>

#include "tests/expect.h"

namespace spool {
namespace {

using namespace ops;  // NOLINT(google-build-using-namespace): the table is easier to read without the prefix.
using X = const Tensors&;

Tensor Real(const Shape& shape, int seed = 0) { return Sample(shape, seed, -1.5, 1.5); }
Tensor Positive(const Shape& shape, int seed = 0) { return Sample(shape, seed, 0.5, 2); }
Tensor Below(int64_t limit, const Shape& shape) { return Sample(shape, 0, 0, static_cast<double>(limit), DType::kI64); }

Tensor Small(const Shape& shape, int seed) { return Sample(shape, seed, -0.5, 0.5); }
Tensor AboveOne(const Shape& shape, int seed) { return Sample(shape, seed, 1.5, 3); }
// Matrices that are far from singular, and whose eigenvalues and singular values are far apart.
Tensor Dominant(const Shape& shape) {
  const Tensor columns = Arange(shape.back());
  return Small(shape, 0) + Where(Unsqueeze(Arange(shape[shape.size() - 2]), 1) == columns, 2 + 3 * columns, 0);
}

// ToDevice itself would run no op.
Tensor CopyToOwnDevice(const Tensor& x) {
  const std::string name(x.device().name());
  return OpCall(ops::kToDevice, x)
      .Set(attr::kDevice, name)
      .Set(attr::kSource, name)
      .Set(attr::kTransposed, false)
      .Run();
}

// All the results of an op. They are squared, since some have arbitrary signs.
template <size_t kCount>
Tensor Joined(OpCall&& call) {
  Tensor results[kCount];
  call.Run(results);
  for (Tensor& result : results) result = Flatten(Square(result)) / 4;
  return Concat(results);
}

// The inputs of an elementwise entry broadcast against each other.
OpEntry Pointwise(const OpDef& op, Tensor (*domain)(const Shape&, int)) {
  Tensors inputs = {domain({2, 1, 3}, 0)};
  if (op.inputs.least == 2) inputs.push_back(domain({2, 1}, 1));
  return {&op, inputs, [&op](X x) { return OpCall(op).AddAll(x).Run(); }};
}

// An op whose result is a constant is seen through its product with the input.
OpEntry Constant(const OpDef& op, Tensor (*f)(const Tensor&)) {
  return {&op, {Real({3, 3})}, [f](X x) { return x[0] * f(x[0]); }};
}

// The op that the gradient of `f`, at `at`, runs on its cotangent.
template <class F>
auto Backward(F f, Tensor at) {
  return [=](X x) { return Vjp([&](const Tensor& varied) { return f(varied, x); }, at).pullback(x[0]); };
}

Tensor AfterAdamSteps(const Tensor&) {
  const Variable weights(Real(3));
  nn::Adam adam({weights}, {.learning_rate = 0.1, .weight_decay = 0.3});
  for (int step = 0; step < 2; ++step) EXPECT_TRUE(Succeeds(adam.Step({Real(3, step + 1)})));
  return weights;
}

template <Tensor (*kDraw)(Generator&)>
Tensor Seeded(const Tensor&) {
  Generator rng(0);
  return kDraw(rng);
}
Tensor Uniform(Generator& rng) { return RandomUniform(3, rng); }
Tensor Normal(Generator& rng) { return RandomNormal(3, rng); }
Tensor Integer(Generator& rng) { return RandomInteger(3, 1, 9, rng); }

FunctionPtr Hypotenuse() {
  return MakeFunction("hypotenuse", 2, 1, [](absl::Span<const Tensor> in, absl::Span<Tensor> out) {
    out[0] = Sqrt(Square(in[0]) + Square(in[1]));
  });
}

Tensor ConvThenSine(X x) {
  OpCall conv(kFusedConv);
  conv.AddAll(x).Set(attr::kStride, 1).Set(attr::kPadding, 0).Set(attr::kDilation, 1).Set(attr::kGroups, 1);
  return conv.Set(attr::kActivation, "Sin").Run();
}

std::vector<OpEntry> MakeTable() {
  static const ConvOptions conv{.stride = {2, 1}, .padding = {1, 0}, .dilation = {1, 2}, .groups = 2};
  static const AvgPoolOptions average{
      .kernel_size = 3, .stride = 2, .padding = 1, .ceil_mode = true, .count_include_pad = false};
  const Tensor image = Real({2, 4, 4, 4});
  const Tensor filters = Real({2, 2, 3, 2}, 1);
  const Tensor convolved = Real({2, 2, 2, 2}, 2);

  // clang-format off
  std::vector<OpEntry> table = {
      {&kWhere,       {Real({2, 3}), Real(3, 1), Real({2, 1})}, [](X x) { return Where(x[0] > 0, x[1], x[2]); }},
      {&kToDevice,    {Real({2, 3})},                [](X x) { return CopyToOwnDevice(x[0]); }},
      {&kCast,        {Real({2, 3}), Below(5, 3)},   [](X x) { return x[0] * Cast(x[1], DType::kF64); }},
      {&kReshape,     {Real({2, 6})},                [](X x) { return Reshape(x[0], {3, 1, 4}); }},
      {&kPermute,     {Real({2, 3, 4})},             [](X x) { return Permute(x[0], {2, 0, 1}); }},
      {&kBroadcastTo, {Real({3, 1})},                [](X x) { return BroadcastTo(x[0], {2, 3, 4}); }},
      {&kSlice,       {Real({2, 7})},                [](X x) { return Slice(x[0], 1, 1, 6, 2); }},
      {&kUnslice,     {Real({3, 2})},                Backward([](const Tensor& v, X) { return Slice(v, 0, 1, 6, 2); }, Real({7, 2}))},
      {&kConcat,      {Real({2, 1}), Real({2, 3})},  [](X x) { return Concat({x[0], x[1], x[0]}, 1); }},
      {&kSum,         {Real({2, 3, 4})},             [](X x) { return Sum(x[0], {0, 2}); }},
      {&kSum,         {Real({2, 3})},                [](X x) { return Sum(x[0]); }},
      {&kMean,        {Real({2, 3, 4})},             [](X x) { return Mean(x[0], 1, {.keep_dims = true}); }},
      {&kMax,         {Real({2, 3, 4})},             [](X x) { return Max(x[0], {0, 2}); }},
      {&kMin,         {Real({2, 3})},                [](X x) { return Min(x[0], 1, {.keep_dims = true}); }},
      {&kGather,      {Real({3, 4}), Below(4, {3, 5})},       [](X x) { return TakeAlongAxis(x[0], x[1], 1); }},
      {&kGather,      {Real({2, 4, 3}), Below(4, {2, 3})},    [](X x) { return Take(x[0], x[1], 1); }},
      {&kScatterAdd,  {Real({3, 2}), Below(3, {5, 2}), Real({5, 2})}, [](X x) { return ScatterAdd(x[0], x[1], x[2], 0); }},

      {&kMatMul,      {Real({2, 3}), Real({3, 4})},           [](X x) { return MatMul(x[0], x[1]); }},
      {&kMatMul,      {Real({2, 1, 2, 3}), Real({3, 3, 1})},  [](X x) { return MatMul(x[0], x[1]); }},
      {&kMatMul,      {Real(3), Real({2, 3, 2})},             [](X x) { return MatMul(x[0], x[1]); }},
      {&kLinear,      {Real({2, 2, 3}), Real({4, 3}), Real(4)}, [](X x) { return Linear(x[0], x[1], x[2]); }},
      {&kLinear,      {Real(3), Real({2, 3})},                [](X x) { return Linear(x[0], x[1]); }},
      {&kConv,        {image, filters, Real(2)},              [](X x) { return Conv(x[0], x[1], x[2], conv); }},
      {&kConv,        {Real({1, 1, 2, 3, 3}), Real({2, 1, 2, 2, 1})}, [](X x) { return Conv(x[0], x[1]); }},
      {&kConvInputGrad,  {convolved, filters}, Backward([](const Tensor& v, X x) { return Conv(v, x[1], conv); }, image)},
      {&kConvWeightGrad, {convolved, image},   Backward([](const Tensor& v, X x) { return Conv(x[1], v, conv); }, filters)},
      {&kMaxPool,     {Real({1, 2, 4, 5})}, [](X x) { return MaxPool(x[0], {.kernel_size = {2, 3}, .stride = 1, .padding = 1}); }},
      {&kAvgPool,     {Real({1, 2, 4, 5})}, [](X x) { return AvgPool(x[0], average); }},
      {&kMaxPoolGrad, {Real({1, 2, 3, 4})}, Backward([](const Tensor& v, X) { return MaxPool(v, {.kernel_size = 2, .stride = 1}); }, Real({1, 2, 4, 5}))},
      {&kAvgPoolGrad, {Real({1, 2, 3, 3})}, Backward([](const Tensor& v, X) { return AvgPool(v, average); }, Real({1, 2, 4, 5}))},
      {&kSoftmax,     {Real({3, 4})},       [](X x) { return Softmax(x[0], 0); }},
      {&kLogSoftmax,  {Real({2, 5})},       [](X x) { return LogSoftmax(x[0]); }},
      {&kCall,        {Positive({2, 3}), Real(3)}, [](X x) { return OpCall(kCall, x[0], x[1]).Set(attr::kFunction, Hypotenuse()).Run(); }},

      {&kSplit,           {Real({2, 6})}, [](X x) { const Tensors parts = Split(x[0], {1, 3, 2}, 1); return parts[0] * parts[2]; }},
      {&kSplit,           {Real({3, 2})}, [](X x) { const Tensors rows = Unstack(x[0]); return rows[0] * rows[1] - rows[2]; }},
      {&kLinearGrad,      {Real({3, 2}), Real({3, 4})}, [](X x) { return Joined<2>(OpCall(kLinearGrad, x[0], x[1])); }},
      {&kSoftmaxGrad,     {Real({2, 3}), Real({2, 3}, 1)}, [](X x) { return Vjp([](const Tensor& v) { return Softmax(2 * v); }, x[1]).pullback(x[0]); }},
      {&kLogSoftmaxGrad,  {Real({2, 3}), Real({2, 3}, 1)}, [](X x) { return Vjp([](const Tensor& v) { return LogSoftmax(2 * v); }, x[1]).pullback(x[0]); }},
      {&kClassLoss,       {Real({3, 4}), Below(4, 3)}, [](X x) { return CrossEntropy(x[0], x[1], {.reduction = Reduction::kNone, .ignore_index = 2}); }},
      {&kClassLoss,       {Real({3, 4}), Below(4, 3), Positive(4)}, [](X x) { return CrossEntropy(x[0], x[1], {.label_smoothing = 0.1, .weight = x[2]}); }},
      {&kClassLossGrad,   {Real({3, 4}), Below(4, 3)}, [](X x) { return Grad([&](const Tensor& v) { return CrossEntropy(v, x[1]) * Sum(v); })(x[0]); }},
      {&kNormalize,       {Real({2, 4}), Real(4), Real(4, 1)},       [](X x) { return LayerNorm(x[0], x[1], x[2]); }},
      {&kNormalize,       {Real({2, 3}), Real(3)},                   [](X x) { return RmsNorm(x[0], x[1]); }},
      {&kNormalize,       {Real({2, 4, 2}), Real(4), Real(4, 1)},    [](X x) { return GroupNorm(x[0], 2, x[1], x[2]); }},
      {&kNormalize,       {Real({3, 2, 2}), Real(2), Real(2, 1)},    [](X x) { return BatchNorm(x[0], x[1], x[2]); }},
      {&kTimesSlope,      {Real({2, 3}), Real({2, 3}, 1)}, [](X x) { return OpCall(kTimesSlope, x[0], x[1]).Set(attr::kActivation, "GeluSlope").Run(); }},
      {&kTrackMoments,    {Real(5)}, [](X x) { return x[0] * Cast(Joined<3>(std::move(OpCall(kTrackMoments, Real({3, 2}), Real(2), Real(2, 1), Zeros({}, DType::kI64))
                                                                                 .Set(attr::kMomentum, 0.1).Set(attr::kEqualShares, false))), x[0].dtype()); }},
      {&kNormalizeGrad,   {Real({2, 4}), Real({2, 4}, 1)}, [](X x) { return Vjp([](const Tensor& v) { return LayerNorm(v); }, x[1]).pullback(x[0]); }},
      {&kAttention,       {Real({1, 2, 3, 2}), Real({1, 1, 3, 2}), Real({1, 1, 3, 4}), Real({3, 3})},
                          [](X x) { return Attention(x[0], x[1], x[2], {.mask = x[3], .causal = true}); }},
      {&kAttentionGrad,   {Real({2, 2, 3}), Real({2, 2, 3}, 1)}, [](X x) { return Vjp([](const Tensor& v) { return Attention(v, v, v); }, x[1]).pullback(x[0]); }},
      {&kLstm,            {Real({3, 2, 8}), Real({8, 2}), Real({2, 2}), Real({2, 2}, 1)}, [](X x) { return Joined<3>(std::move(OpCall(kLstm).AddAll(x).Set(attr::kReverse, true))); }},
      {&kLstmGrad,        {Real({2, 1, 4}), Real({4, 1}), Real({1, 1}), Real({2, 1, 1}), Real({2, 1, 1}, 1), Real({2, 1, 1}, 2)},
                          [](X x) { return Joined<3>(std::move(OpCall(kLstmGrad).AddAll(x).Set(attr::kReverse, false))); }},

      {&kCumSum,          {Real({2, 3})},    [](X x) { return CumSum(x[0], 0); }},
      {&kGru,             {Real({3, 2, 6}), Real({6, 2}), Real(6), Real({2, 2})}, [](X x) { return Joined<2>(std::move(OpCall(kGru).AddAll(x).Set(attr::kReverse, true))); }},
      {&kGruGrad,         {Real({2, 1, 3}), Real({3, 1}), Real({2, 1, 3}, 1), Real({2, 1, 1}), Real({2, 1, 1}, 1), Real({2, 1, 3}, 2)},
                          [](X x) { return Joined<3>(std::move(OpCall(kGruGrad).AddAll(x).Set(attr::kReverse, false))); }},
      {&kProd,            {Real({2, 3, 2})}, [](X x) { return Prod(x[0], {0, 2}); }},
      {&kPad,             {Real({3, 4})},    [](X x) { return Pad(x[0], {{1, 0}, {2, 3}}, {.mode = PadMode::kReflect}) * Pad(x[0], {{0, 1}, {4, 1}}, {.value = 2}); }},
      {&kClip,            {Real({2, 3}), Real(3, 1), Real({2, 1}, 2)}, [](X x) { return Clip(x[0], x[1] - 0.3, x[2] + 0.4); }},
      {&kHuber,           {Real({2, 3}), Real(3, 1)}, [](X x) { return OpCall(kHuber, x[0], Sigmoid(x[1])).Run(); }},
      {&kLeakyRelu,       {Real({2, 3})},    [](X x) { return LeakyRelu(x[0], {.slope = 0.2}); }},
      {&kInverseErfc,     {Real({2, 3})},    [](X x) { return OpCall(kInverseErfc, Sigmoid(x[0])).Run(); }},
      {&kCumProd,         {Real({2, 4})},    [](X x) { return CumProd(x[0], 1); }},
      {&kLogCumSumExp,    {Real({4, 2})},    [](X x) { return LogCumSumExp(x[0], 0); }},
      {&kRecurrence,      {Real({2, 4})},    [](X x) { return Grad([](const Tensor& v) { return Sum(Sin(CumProd(v, 1))); })(x[0]); }},
      {&kScatter,         {Real({3, 2}), Below(3, {5, 2}), Real({5, 2})}, [](X x) { return Scatter(x[0], x[1], x[2], 0); }},
      {&kFlip,            {Real({2, 3, 2})},            [](X x) { return Flip(x[0], {0, 1}); }},
      {&kAssert,          {Real({2, 3})},               [](X x) { return internal::Requiring(x[0] < 9, "too large", x[0]); }},
      {&kAllFinite,       {Real({2, 3}), Real(2)},      [](X x) { return x[0] * internal::AllFinite({x[0], x[1]}); }},
      {&kCheckDivisor,    {Real(3), Below(5, 3)},       [](X x) { return x[0] * FloorDiv(7, x[1] + 1); }},
      {&kPolygamma,       {Positive(3) + 1},            [](X x) { return Polygamma(1, x[0]); }},

      {&kSolve,           {Dominant({2, 3, 3}), Real({3, 2})}, [](X x) { return Solve(x[0], x[1]); }},
      {&kSolveTriangular, {Dominant({3, 3}), Real({2, 3, 1})}, [](X x) { return SolveTriangular(x[0], x[1], {.upper = true}); }},
      {&kDet,             {Real({2, 3, 3})},     [](X x) { return Det(x[0]); }},
      {&kCofactors,       {Real({3, 3})},        [](X x) { return Grad(Det)(x[0]); }},
      {&kLogAbsDet,       {Dominant({2, 3, 3})}, [](X x) { return LogAbsDet(x[0]); }},
      {&kCholesky,        {Dominant({2, 3, 3})}, [](X x) { return Cholesky(x[0]); }},
      {&kEigh,            {Dominant({2, 3, 3})}, [](X x) { return Joined<2>(OpCall(kEigh, x[0])); }},
      {&kQr,              {Dominant({3, 2})},    [](X x) { return Joined<2>(OpCall(kQr, x[0])); }},
      {&kQr,              {Dominant({2, 2, 3})}, [](X x) { return Joined<2>(OpCall(kQr, x[0])); }},
      {&kSvd,             {Dominant({3, 2})},    [](X x) { return Joined<3>(OpCall(kSvd, x[0])); }},
      {&kSvd,             {Dominant({2, 2, 3})}, [](X x) { return Joined<3>(OpCall(kSvd, x[0])); }},

      // Functions that are composed of several ops.
      {&kSoftplus,        {Real(5)},         [](X x) { return Silu(x[0]) + Elu(x[0]) * LeakyRelu(x[0]) + LogSigmoid(x[0]); }},
      {&kLogSumExp,       {Real({2, 3})},    [](X x) { return LogSumExp(x[0], 1); }},
      {&kPow,             {Real({2, 3})},    [](X x) { return Norm(x[0], 1, {.ord = 3}) + Std(x[0], 1) + Var(x[0]) + Prod(x[0]); }},
      {&kMatMul,          {Real({2, 3, 3}), Real({3, 2})}, [](X x) { return Einsum("bii,ij->jb", x); }},
      {&kGather,          {Real({1, 1, 3, 2})}, [](X x) { return Resize(Pad(x[0], {{1, 2}, {0, 1}}, {.mode = PadMode::kReflect}), {4, 5}, {.mode = ResizeMode::kLinear}); }},
      {&kUpdateSlice,     {Real({4, 3}), Real(2)},         [](X x) { return UpdateSlice(x[0], {{1, 3}, {.step = 2}}, x[1]); }},
      {&kConvInputGrad,   {Real({1, 2, 3}), Real({2, 1, 2})}, [](X x) { return ConvTranspose(x[0], x[1], {.dilation = 2, .output_padding = 1}); }},
      {&kSin,             {Real({2, 3, 4}), Below(9, 2)},  [](X x) { return Rope(x[0], x[1]); }},

      {&kScatter,         {Real({2, 5}), Real({1, 2}), Below(3, 1)}, [](X x) { return DynamicUpdateSlice(x[0], 1, x[2], x[1]) * Sum(DynamicSlice(x[0], 1, x[2], 3)); }},
      {&kCheckRange,      {Real({2, 2, 2, 2}), Real({2, 1, 4, 2}), Real({2, 1, 4, 3}), Below(5, 2)},
                          [](X x) { return Attention(x[0], x[1], x[2], {.causal = true, .align_last = true, .key_length = x[3]}); }},
      {&kStraightThrough, {Real({2, 3})},    [](X x) { return Sin(OpCall(kStraightThrough, 2 * x[0], x[0] + x[0]).Run()); }},
      {&kFusedLinear,     {Real({2, 3}), Real({4, 3}), Real(4)}, [](X x) { return OpCall(kFusedLinear).AddAll(x).Set(attr::kActivation, "Tanh").Run(); }},
      {&kFusedConv,       {Real({1, 2, 4}), Real({3, 2, 2}), Real(3)}, ConvThenSine},
      Constant(kStopGradient,    [](const Tensor& x) { return StopGradient(Sign(x)); }),
      Constant(kIota,            [](const Tensor&) { return Arange(3); }),
      Constant(kArgMax,          [](const Tensor& x) { return ArgMax(x, 0); }),
      Constant(kArgMin,          [](const Tensor& x) { return ArgMin(x, 1, {.keep_dims = true}); }),
      Constant(kArgSort,         [](const Tensor& x) { return ArgSort(x, {.axis = 0}); }),
      Constant(kIsNan,           [](const Tensor& x) { return IsNan(Sqrt(x)); }),
      Constant(kIsInf,           [](const Tensor& x) { return IsInf(1 / Relu(x)); }),
      Constant(kIsFinite,        [](const Tensor& x) { return IsFinite(Log(x)); }),
      Constant(kEqual,           [](const Tensor& x) { return x == Max(x, 0); }),
      Constant(kNotEqual,        [](const Tensor& x) { return x != Max(x, 0); }),
      Constant(kLess,            [](const Tensor& x) { return x < Mean(x, 0); }),
      Constant(kLessEqual,       [](const Tensor& x) { return x <= 0.1; }),
      Constant(kLogicalNot,      [](const Tensor& x) { return !(x > 0); }),
      Constant(kLogicalAnd,      [](const Tensor& x) { return x > -1 && x < 1; }),
      Constant(kLogicalOr,       [](const Tensor& x) { return x < -1 || x > 1; }),
      Constant(kNextKey,         Seeded<Uniform>),
      Constant(kRandomUniform,   Seeded<Uniform>),
      Constant(kRandomNormal,    Seeded<Normal>),
      Constant(kRandomInteger,   Seeded<Integer>),
      Constant(kReadVariable,    [](const Tensor&) { return Variable(Real(3)).Read(); }),
      Constant(kAssignVariables, [](const Tensor&) { return Variable(Real(3)).Read(); }),
      {&kViewAsComplex, {Real({3, 2})}, [](X x) { return Angle(Exp(ViewAsComplex(x[0]) / 2)); }},
      {&kComplexProduct, {Real({2, 3, 2}), Real({3, 2})}, [](X x) { return ViewAsReal(ViewAsComplex(x[0]) * ViewAsComplex(x[1])); }},
      {&kComplexProduct, {Real({2, 1, 2}), Real({3, 2})}, [](X x) { return OpCall(kComplexProduct, x[0], x[1]).Set(attr::kConjugate, true).Run(); }},
      {&kViewAsReal,    {Real(3), Real({2, 1})}, [](X x) { return ViewAsReal(Square(MakeComplex(x[0], x[1]))) / 4; }},
      {&kFft,           {Real({2, 3, 2})}, [](X x) { return ViewAsReal(Fft(ViewAsComplex(x[0]), {.norm = FftNorm::kOrtho})); }},
      {&kFft,           {Real({2, 5})}, [](X x) { return Irfft(Square(Rfft(x[0]) / 2), {.lengths = 6}); }},
      {&kFft,           {Real({4, 2})}, [](X x) { return Irfft(Exp(Rfft(x[0], {.axes = 0}) / 4), {.axes = 0, .lengths = 5}); }},
      Constant(kAdamUpdate,      AfterAdamSteps),
  };
  const auto add = [&](Tensor (*domain)(const Shape&, int), std::initializer_list<const OpDef*> list) {
    for (const OpDef* op : list) table.push_back(Pointwise(*op, domain));
  };
  add(Real, {&kNeg, &kAbs, &kSign, &kSquare, &kFloor, &kCeil, &kRound, &kExp, &kExpm1, &kSin, &kCos, &kAtan, &kSinh,
             &kCosh, &kAsinh, &kErf, &kErfc, &kTanh, &kTanhSlope, &kTanhCurvature, &kSigmoid, &kSigmoidSlope, &kSoftplus, &kGelu,
             &kGeluSlope, &kGeluTanh, &kGeluTanhSlope, &kRelu, &kAdd, &kSub, &kMul, &kMaximum, &kMinimum, &kAtan2,
             &kHypot, &kLogAddExp, &kChainProduct});
  add(Positive, {&kReciprocal, &kSqrt, &kRsqrt, &kLog, &kLog1p, &kLog2, &kLog10, &kLgamma, &kDiv, &kFloorDiv,
                 &kRemainder, &kPow, &kXlogy});
  add(Small, {&kTan, &kAsin, &kAcos, &kAtanh});
  add(AboveOne, {&kAcosh});
  // clang-format on
  return table;
}

}  // namespace

const std::vector<OpEntry>& OpTable() {
  static const std::vector<OpEntry> table = MakeTable();
  return table;
}

Tensors WithGradients(const OpEntry& entry, const Tensors& inputs) {
  Tensors results = {entry.f(inputs)};
  for (size_t i = 0; i < inputs.size() && IsFloating(results[0].dtype()) && entry.op != &ops::kLgamma; ++i) {
    if (!IsFloating(inputs[i].dtype())) continue;
    results.push_back(Grad([&](const Tensor& x) {
      Tensors changed = inputs;
      changed[i] = x;
      const Tensor y = entry.f(changed);
      return Sum(y * Sample(y.shape(), 9, 0.5, 1.5, y.dtype()));
    })(inputs[i]));
  }
  return results;
}

}  // namespace spool
