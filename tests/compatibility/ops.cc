#include <sstream>

#include "tests/compatibility/check.h"

using namespace spool;  // NOLINT(google-build-using-namespace)

namespace compatibility {

static void UseTensors(const Tensor& x) {
  const Shape shape = {2, 2};
  const TensorSpec spec = {DType::kF32, shape};
  Check(x.defined() && x.ok() && x.spec() == spec && x.dtype() == DType::kF32 && x.shape() == shape && x.rank() == 2 &&
        x.dim(-1) == 2 && x.size() == 4 && x.device() == Device::Cpu() && x.device().name() == "cpu:0");
  std::array<double, 4> values = {};
  Check(x.CopyTo(absl::MakeSpan(values)));
  Check(x.ToVector<float>()->size() == 4 && Scalar(2.0).Item<int>().value() == 2);
  std::ostringstream() << x << spec << shape << x.dtype() << x.device() << ToString(x);
  Check({Constant<Float16>({{0}}), Constant<BFloat16>({{0}}), Constant(std::vector<int32_t>{1, 2}, {2, 1}),
         Full(2, 1, DType::kF64), Zeros(2), Ones(2), FullLike(x, 2), ZerosLike(x), OnesLike(x), Arange(3),
         Arange(0, 1, 0.5), Linspace(0, 1, 3), Eye(2), Cast(x, DType::kI64), ToDevice(x, "cpu"), StopGradient(x)});
}

static void UseElementwise(const Tensor& x) {
  using Unary = decltype(&Neg);
  for (const Unary f :
       {Neg,   Abs,   Sign,  Floor, Ceil,   Round,   Square, Reciprocal, Sqrt,     Rsqrt,      Exp,  Expm1,  Log,
        Log1p, Log2,  Log10, Sin,   Cos,    Tan,     Asin,   Acos,       Atan,     Sinh,       Cosh, Tanh,   Asinh,
        Acosh, Atanh, Erf,   Erfc,  Lgamma, Digamma, IsNan,  IsInf,      IsFinite, LogicalNot, Relu, Sigmoid}) {
    Check({f(x)});
  }
  using Binary = decltype(&Add);
  for (const Binary f : {Add,      Sub,     Mul,       Div,     DivNoNan,     FloorDiv,   Remainder,    Pow,
                         Maximum,  Minimum, Atan2,     Hypot,   LogAddExp,    Xlogy,      ChainProduct, Equal,
                         NotEqual, Less,    LessEqual, Greater, GreaterEqual, LogicalAnd, LogicalOr}) {
    Check({f(x, x), f(x, 2)});
  }
  Tensor y = -x + x - x * x / 2;
  ((y += 1) -= x) *= 2;
  Check({y /= 2, (x == 1 || x != y) && !(x < 1), x <= 1, x > 1, x >= 1, Where(x > 1, x, 0), Clip(x, 0, {}),
         Polygamma(1, x), AllClose(x, x, AllCloseOptions{.rtol = 0, .atol = 0, .equal_nan = true}),
         LeakyRelu(x, LeakyReluOptions{.slope = 0.1}), Elu(x, EluOptions{.alpha = 2}), LogSigmoid(x), Silu(x),
         Softplus(x, SoftplusOptions{.beta = 2}), Gelu(x, GeluOptions{.approximate = true})});
}

static void UseArrays(const Tensor& x) {
  const Tensor indices = Eye(2, DType::kI64);
  const ReduceOptions kept = {.keep_dims = true};
  Check({Reshape(x, -1),
         Flatten(x, 0, -1),
         Squeeze(Unsqueeze(x, 0), 0),
         Permute(x, {1, 0}),
         Transpose(x),
         MoveAxis(x, 0, 1),
         BroadcastTo(x, {3, 2, 2}),
         Slice(x, 0, 0, 2, 2),
         Slice(x, {Range{.start = 0, .stop = 1, .step = 1}}),
         UpdateSlice(x, {{0, 2}}, x),
         Select(x, 0, 1),
         Concat(Split(x, {1, 1}, 0), 1),
         Stack(Unstack(x, 0), 1),
         Pad(x, {PadWidth{.before = 1, .after = 0}}, PadOptions{.mode = PadMode::kConstant, .value = 1}),
         Flip(x, 0),
         Roll(x, 1, 0),
         Tile(x, {1, 2}),
         Tril(x, 1),
         Triu(x),
         Diagonal(x),
         Take(x, indices, 1),
         TakeAlongAxis(x, indices, 1),
         Scatter(x, indices, x, 1),
         ScatterAdd(x, indices, x, 1),
         OneHot(indices, 2),
         DynamicUpdateSlice(x, 0, Scalar(1), DynamicSlice(x, 0, Scalar(0), 1))});
  const Variable table(x);
  Check(AssignSlice(table, 0, Scalar(0), x));
  Check(AssignRows(table, Arange(2), x));
  const TopKResult top = TopK(x, 1, 0);
  Check({top.values,
         top.indices,
         Sort(x, SortOptions{.axis = 0, .descending = true}),
         ArgSort(x),
         Sum(x),
         Sum(x, 0, kept),
         Mean(x),
         Mean(x, {0, 1}),
         Max(x),
         Max(x, 0),
         Min(x),
         Min(x, 0),
         Any(x),
         Any(x, 0),
         All(x),
         All(x, 0),
         ArgMax(x, 0, kept),
         ArgMin(x, 0),
         SumTo(x, 2),
         Prod(x),
         Prod(x, 0),
         CumSum(x, 0),
         CumProd(x, 0),
         LogCumSumExp(x, 0),
         Softmax(x),
         LogSoftmax(x, 0),
         LogSumExp(x),
         LogSumExp(x, 0),
         Var(x),
         Var(x, 0, VarOptions{.keep_dims = true, .correction = 0}),
         Std(x),
         Std(x, 0),
         Norm(x),
         Norm(x, 0, NormOptions{.keep_dims = true, .ord = 1})});
  const EighResult eigh = Eigh(x);
  const QrResult qr = Qr(x);
  const SvdResult svd = Svd(x);
  Check({MatMul(x, x), Linear(x, x, Ones(2)), Einsum("ij,jk", {x, x}), Solve(x, x), Inverse(x), Det(x), LogAbsDet(x),
         Cholesky(x), SolveTriangular(x, x, SolveTriangularOptions{.upper = true}), eigh.values, eigh.vectors, qr.q,
         qr.r, svd.u, svd.s, svd.vt});
}

static void UseNetworkOps(const Tensor& x) {
  const Tensor image = Reshape(x, {1, 1, 2, 2});
  const Tensor two = Ones(2);
  Check(
      {Conv(image, image, Ones(1),
            ConvOptions{.stride = 1, .padding = {1, 0}, .dilation = 1, .groups = 1, .same_padding = false}),
       ConvTranspose(image, image,
                     ConvTransposeOptions{.stride = 2, .padding = 0, .dilation = 1, .groups = 1, .output_padding = 1}),
       MaxPool(image, MaxPoolOptions{.kernel_size = 2, .stride = 1, .padding = 1, .dilation = 1, .ceil_mode = true}),
       AvgPool(
           image,
           AvgPoolOptions{.kernel_size = 2, .stride = 1, .padding = 1, .ceil_mode = true, .count_include_pad = false}),
       Resize(image, {3, 3}, ResizeOptions{.mode = ResizeMode::kLinear}),
       Attention(
           image, image, image,
           AttentionOptions{.mask = x > 0, .causal = true, .align_last = true, .scale = 1, .key_length = Scalar(1)}),
       Rope(image, RopeOptions{.base = 100, .offset = 1}), LayerNorm(x, two, two, NormalizeOptions{.eps = 1e-3}),
       GroupNorm(x, 1), BatchNorm(x), RmsNorm(x, two, RmsNormOptions{.eps = 1e-3}),
       MseLoss(x, x, LossOptions{.reduction = Reduction::kSum}), L1Loss(x, x),
       HuberLoss(x, x, HuberLossOptions{.reduction = Reduction::kNone, .delta = 2}), BinaryCrossEntropyWithLogits(x, x),
       CrossEntropy(x, Arange(2),
                    CrossEntropyOptions{
                        .reduction = Reduction::kMean, .ignore_index = 1, .label_smoothing = 0.1, .weight = two})});
  Generator rng(7);
  Check({RandomUniform(2, rng, UniformOptions{.low = -1, .high = 1, .dtype = DType::kF64}),
         RandomNormal(2, rng, NormalOptions{.mean = 1, .stddev = 2, .dtype = DType::kF64}),
         RandomTruncatedNormal(
             2, rng, TruncatedNormalOptions{.mean = 0, .stddev = 1, .low = -1, .high = 1, .dtype = DType::kF64}),
         RandomBernoulli(x / 4, rng), RandomCategorical(x, rng), RandomInteger(2, 0, 5, rng),
         RandomInteger(2, 0, Scalar(5), rng), RandomPermutation(3, rng), Dropout(x, 0.5, rng), rng.state()});
}

void UseComplexOps(const Tensor& x) {
  const Tensor z = MakeComplex(x, x) * Polar(x, x) + ViewAsComplex(ViewAsReal(Cast(x, DType::kC128)));
  const FftOptions transform{.axes = {0, 1}, .lengths = {2, 3}, .norm = FftNorm::kOrtho};
  const WindowOptions window{.periodic = false, .dtype = DType::kF32};
  const StftOptions framing{.hop = 1,
                            .window = HammingWindow(2),
                            .center = true,
                            .pad_mode = PadMode::kReflect,
                            .normalized = true,
                            .length = 2};
  Check({RealPart(z), ImagPart(z), Conj(z), Angle(z), Ifft(Fft(z, transform)), Irfft(Rfft(x)), IfftShift(FftShift(x)),
         FftFrequencies(3), RfftFrequencies(3), HannWindow(3, window), BlackmanWindow(3), BartlettWindow(3),
         Istft(Stft(x, 2, framing), 2, framing),
         MelFilterBank(2, 8, 8000,
                       MelOptions{.lowest = 1, .highest = 99, .scale = MelScale::kSlaney, .normalized = true})});
}

void UseOps() {
  const Tensor x = Constant<float>({2, 1, 1, 3}, {2, 2});
  UseTensors(x);
  UseElementwise(x);
  UseArrays(x);
  UseNetworkOps(x);
  UseComplexOps(x);
}

}  // namespace compatibility
