// What SaveOnnx writes gives what the function does. With SPOOL_ONNX_COPIES set to a folder, each model and its results
// are kept there, for tests/pytorch/check_onnx.py to run in ONNX Runtime.
#include <spool/base/message.h>
#include <spool/base/platform/process.h>

#include <set>

#include "bench/models.h"
#include "tests/expect.h"
#include "tests/gradients/op_table.h"

namespace spool {
namespace {

using MapFunction = std::function<TensorMap(const TensorMap&)>;

const std::string kSaved = "mem://saved.onnx";

TensorMap Numbered(const char* stem, const Tensors& tensors) {
  TensorMap named;
  for (const Tensor& tensor : tensors) named[internal::Text(stem, named.size())] = tensor;
  return named;
}

void ExpectSavedGives(const std::string& name, const TensorMap& inputs, const TensorMap& want, double tolerance) {
  const absl::StatusOr<OnnxModel> model = LoadOnnx(kSaved);
  ASSERT_TRUE(Succeeds(model.status())) << name;
  const TensorMap got = (*model)(inputs);
  for (const auto& [output, tensor] : want) EXPECT_TRUE(Matches(got.at(output), tensor, tolerance)) << name << output;
  if (const std::string folder = internal::EnvironmentVariable("SPOOL_ONNX_COPIES"); !folder.empty()) {
    static int count = 0;
    const std::string stem = JoinPath(folder, internal::Text(count++, "-", name));
    EXPECT_TRUE(WriteFile(stem + ".onnx", *ReadFile(kSaved)).ok() && SaveNpz(inputs, stem + ".in.npz").ok() &&
                SaveNpz(want, stem + ".out.npz").ok());
  }
}

void ExpectGraphSurvives(const std::string& name, const std::function<Tensors(const Tensors&)>& f,
                         const Tensors& inputs, double tolerance) {
  ASSERT_TRUE(Succeeds(SaveOnnx(TraceGraph(f, inputs).value(), kSaved))) << name;
  ExpectSavedGives(name, Numbered("x", inputs), Numbered("output_", f(inputs)), tolerance);
}

// It is saved with a batch of 3, and run with others.
void ExpectFreeBatch(const std::string& name, const MapFunction& f, const std::function<Tensor(int64_t)>& input) {
  const absl::StatusOr<std::vector<OnnxPort>> ports = SaveOnnx(f, {{"x", input(3)}}, kSaved);
  ASSERT_TRUE(Succeeds(ports.status())) << name;
  ASSERT_EQ(ports->at(0).shape, input(3).shape().With(0, -1)) << name;
  for (const int64_t batch : {1, 5}) ExpectSavedGives(name, {{"x", input(batch)}}, f({{"x", input(batch)}}), 2e-5);
}

template <class Net>
MapFunction WithItsGradients(const Net& net, const std::vector<Variable>& parameters) {
  return [=](const TensorMap& given) {
    TensorMap results = Numbered("gradient_", Grad([&] { return Mean(Square(net(given.at("x")))); }, parameters)());
    results["y"] = net(given.at("x"));
    return results;
  };
}

auto Floats(const Shape& example, DType dtype = DType::kF32) {
  return [=](int64_t batch) { return Sample(Shape(batch).Then(example), 1, -1, 1, dtype); };
}

TEST(SaveOnnxTest, WritesEveryOpAndItsGradients) {
  const std::set<const OpDef*> lacking = {&ops::kLgamma, &ops::kPolygamma, &ops::kNextKey};
  for (const DType dtype : {DType::kF32, DType::kF64}) {
    for (const OpEntry& entry : OpTable()) {
      if (internal::IsFactorisation(*entry.op) || entry.op == &ops::kToDevice || lacking.contains(entry.op) ||
          entry.op->op_class == OpClass::kRandom)
        continue;
      Tensors inputs = entry.inputs;
      for (Tensor& input : inputs) input = IsFloating(input.dtype()) ? Cast(input, dtype) : input;
      // Some entries have f64 constants of their own.
      if (dtype != DType::kF64 && !entry.f(inputs).ok()) continue;
      ExpectGraphSurvives(
          entry.op->name, [&](const Tensors& all) { return WithGradients(entry, all); }, inputs,
          dtype == DType::kF64 ? 1e-11 : 2e-5);
    }
  }
}

TEST(SaveOnnxTest, WritesNarrowDTypes) {
  for (const DType dtype :
       {DType::kBool, DType::kU8, DType::kI8, DType::kI32, DType::kI64, DType::kF16, DType::kBF16}) {
    const auto f = [](const Tensors& x) -> Tensors {
      return {x[0] + x[1],
              x[0] * x[1],
              Maximum(x[0], x[1]),
              Where(x[0] < x[1], x[0], x[1]),
              Sum(x[0], 0),
              Max(x[0], 1),
              ArgSort(x[0]),
              Pad(x[0], {{1, 0}, {0, 2}}),
              Remainder(x[0] + 0, 7),
              FloorDiv(x[0] + 0, 7)};
    };
    ExpectGraphSurvives(
        std::string(ToString(dtype)), f,
        {Cast(Constant<int>({0, 100, -3, 27, 1, 9}, {2, 3}), dtype), Cast(Constant<int>({0, 99, 5}), dtype)}, 0);
  }
}

TEST(SaveOnnxTest, WritesBranchesAndLoops) {
  const auto f = [](const Tensor& x) {
    const auto step = [&](const Tensor& carry, const Tensor& row) {
      return std::pair(Tanh(carry + row) * Sum(x), carry);
    };
    const auto [last, all] = Scan(step, Ones(2), Cond(Sum(x) > 0, Sin, Checkpoint(Cos), x));
    return Sum(all * last);
  };
  const auto grow = [](const Tensor& x) {
    return While([](const Tensor& z) { return Sum(z) < 90; }, [&](const Tensor& z) { return z * 2 + Abs(x); }, Abs(x));
  };
  for (const double low : {0.1, -2.0}) {
    ExpectGraphSurvives(
        "control",
        [&](const Tensors& x) {
          return Tensors{f(x[0]), Grad(f)(x[0]), grow(x[0])};
        },
        {Sample({3, 2}, 0, low, low + 1, DType::kF32)}, 1e-5);
  }
}

TEST(SaveOnnxTest, KeepsTheBatchFreeThroughGradients) {
  Generator rng(0);
  const auto check = [](const std::string& name, const nn::Sequential& net, const Shape& example) {
    nn::SetTraining(net, false);
    ExpectFreeBatch(name, WithItsGradients(net, nn::Parameters(net)), Floats(example));
  };
  check("policy", bench::PolicyNet(rng), 8);
  check("mlp", bench::MlpNet(rng), 784);
  check("cnn", bench::CnnNet(rng), {1, 28, 28});
  check("resnet",
        {nn::Conv2d(3, 4, 7, rng, {.stride = 2, .padding = 3}), nn::BatchNorm(4), Relu,
         nn::MaxPool({.kernel_size = 3, .stride = 2, .padding = 1}), nn::Conv2d(4, 6, 3, rng, {.groups = 2}),
         [](const Tensor& x) {
           return Mean(x, {2, 3});
         },
         nn::Linear(6, 2, rng)},
        {3, 19, 16});
  const bench::LstmNet lstm{nn::Lstm(3, 4, rng), nn::Linear(4, 1, rng)};
  ExpectFreeBatch("lstm",
                  WithItsGradients([&](const Tensor& x) { return lstm(Transpose(x, 0, 1)); }, nn::Parameters(lstm)),
                  Floats({6, 3}));
  const bench::Gpt gpt({.vocabulary = 11, .time = 6, .width = 8, .heads = 2, .blocks = 2}, rng);
  ExpectFreeBatch("gpt", WithItsGradients(gpt, nn::Parameters(gpt)), [](int64_t batch) {
    return Cast(Sample({batch, 6}, 2, 0, 11), DType::kI64);
  });
  const auto layer = nn::Quantized(nn::Linear(20, 4, rng), {.group_size = 8});
  ExpectFreeBatch(
      "llama",
      [&](const TensorMap& given) -> TensorMap {
        const Tensor x = Rope(RmsNorm(layer(given.at("x"))));
        return {{"y", Silu(Attention(x, Slice(x, 1, 0, 1), Slice(x, 1, 1, 2), {.causal = true}))}};
      },
      Floats({2, 5, 20}));
}

TEST(SaveOnnxTest, FixesABatchThatItCannotFollow) {
  const std::function<Tensor(const Tensor&)> functions[] = {[](const Tensor& x) { return Concat(Unstack(x)); },
                                                            [](const Tensor& x) { return Slice(x, 0, 0, 100); },
                                                            [](const Tensor& x) { return x * std::sqrt(x.dim(0)); }};
  for (const auto& f : functions) {
    const TensorMap inputs = {{"x", Sample({3, 2})}};
    const auto named = [&](const TensorMap& given) { return TensorMap{{"y", f(given.at("x"))}}; };
    EXPECT_EQ(ToString(SaveOnnx(named, inputs, kSaved).value()[0]), "f64[3,2]");
    ExpectSavedGives("fixed", inputs, named(inputs), 0);
  }
}

TEST(SaveOnnxTest, NamesItsWeightsAndKeepsItsChecks) {
  Generator rng(0);
  const nn::Embedding table(5, 2, rng);
  const auto f = [&](const TensorMap& given) { return TensorMap{{"y", table(given.at("ids")) * given.at("gain")}}; };
  const TensorMap inputs = {{"ids", Constant<int64_t>({4, 0, 1})}, {"gain", Ones(2)}};
  EXPECT_TRUE(FailsWith(SaveOnnx(f, inputs, kSaved).status(), "name in `unbatched`"));
  ASSERT_TRUE(
      Succeeds(SaveOnnx(f, inputs, kSaved, {.unbatched = {"gain"}, .names = nn::NamedVariables(table)}).status()));
  const OnnxModel model = LoadOnnx(kSaved).value();
  EXPECT_TRUE(Matches(nn::StateDict(model).at("weight"), table.weight));
  EXPECT_EQ(nn::Parameters(model).size(), 1);
  for (const int64_t id : {-1, 5})
    EXPECT_FALSE(model({{"ids", Constant<int64_t>({id})}, {"gain", Ones(2)}}).at("y").ok());
}

TEST(SaveOnnxTest, RefusesWhatOnnxLacksAndKeepsTheOldFile) {
  ASSERT_TRUE(Succeeds(WriteFile(kSaved, "old")));
  const auto save = [](const auto& f) { return SaveOnnx(TraceGraph(f, Eye(2)).value(), kSaved); };
  Generator rng(0);
  EXPECT_TRUE(FailsWith(save([](const Tensor& x) { return Lgamma(Cholesky(x)); }), "as ONNX: Cholesky, Lgamma"));
  EXPECT_TRUE(FailsWith(save([&](const Tensor& x) { return Dropout(x, 0.5, rng); }), "draws random numbers"));
  EXPECT_TRUE(FailsWith(SaveOnnx([](const TensorMap& x) { return x; }, {{"x", Eye(2)}}, kSaved).status(),
                        "an input and an output"));
  EXPECT_TRUE(FailsWith(save([](const Tensor& x) { return Fft(x); }), "as ONNX: complex numbers"));
  EXPECT_EQ(*ReadFile(kSaved), "old");
}

}  // namespace
}  // namespace spool
