#include "tests/gradients/op_table.h"

#include "tests/expect.h"

namespace spool {
namespace {

using namespace ops;  // NOLINT(google-build-using-namespace): the table is easier to read without the prefix.
using X = const Tensors&;

Tensor Real(const Shape& shape, int seed = 0) { return Sample(shape, seed, -1.5, 1.5); }
Tensor Positive(const Shape& shape, int seed = 0) { return Sample(shape, seed, 0.5, 2); }
Tensor Below(int64_t limit, const Shape& shape) { return Sample(shape, 0, 0, static_cast<double>(limit), DType::kI64); }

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
Tensor Integer(Generator& rng) { return RandomInteger(3, 1, 9, rng); }

FunctionPtr Hypotenuse() {
  return MakeFunction("hypotenuse", 2, 1, [](absl::Span<const Tensor> in, absl::Span<Tensor> out) {
    out[0] = Sqrt(Square(in[0]) + Square(in[1]));
  });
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
      {&kAvgPoolGrad, {Real({1, 2, 3, 3})}, Backward([](const Tensor& v, X) { return AvgPool(v, average); }, Real({1, 2, 4, 5}))},
      {&kSoftmax,     {Real({3, 4})},       [](X x) { return Softmax(x[0], 0); }},
      {&kLogSoftmax,  {Real({2, 5})},       [](X x) { return LogSoftmax(x[0]); }},
      {&kCall,        {Positive({2, 3}), Real(3)}, [](X x) { return OpCall(kCall, x[0], x[1]).Set(attr::kFunction, Hypotenuse()).Run(); }},

      // Functions that are composed of several ops.
      {&kErfc,        {Real(5)},                         [](X x) { return Gelu(x[0]) + Gelu(x[0], {.approximate = true}); }},
      {&kRsqrt,       {Real({2, 4}), Real(4), Real(4, 1)}, [](X x) { return LayerNorm(x[0], x[1], x[2]); }},
      {&kLogSoftmax,  {Real({3, 4}), Below(4, 3)},       [](X x) { return CrossEntropy(x[0], x[1], {.label_smoothing = 0.1}); }},
      {&kSoftmax,     {Real({1, 2, 3, 2}), Real({1, 1, 3, 2}), Real({1, 1, 3, 4}), Real({3, 3})},
                      [](X x) { return Attention(x[0], x[1], x[2], {.mask = x[3], .causal = true}); }},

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
      Constant(kRandomInteger,   Seeded<Integer>),
      Constant(kReadVariable,    [](const Tensor&) { return Variable(Real(3)).Read(); }),
      Constant(kAssignVariables, [](const Tensor&) { return Variable(Real(3)).Read(); }),
      Constant(kAdamUpdate,      AfterAdamSteps),
  };
  // clang-format on
  for (const OpDef* op : {&kNeg, &kAbs,  &kSign, &kSquare,    &kExp,     &kExpm1,        &kSin,
                          &kCos, &kErfc, &kTanh, &kTanhSlope, &kSigmoid, &kSigmoidSlope, &kRelu,
                          &kAdd, &kSub,  &kMul,  &kMaximum,   &kMinimum, &kChainProduct}) {
    table.push_back(Pointwise(*op, Real));
  }
  for (const OpDef* op : {&kReciprocal, &kSqrt, &kRsqrt, &kLog, &kLog1p, &kDiv, &kPow}) {
    table.push_back(Pointwise(*op, Positive));
  }
  return table;
}

}  // namespace

const std::vector<OpEntry>& OpTable() {
  static const std::vector<OpEntry> table = MakeTable();
  return table;
}

}  // namespace spool
