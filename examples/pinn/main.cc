// Solves Burgers' equation with a physics-informed network (Raissi, Perdikaris and Karniadakis, 2019):
//
//   u_t + u u_x = v u_xx,   u(x, 0) = -sin(pi x),   u(-1, t) = u(1, t) = 0,   0 <= t <= 1,   v = 0.01 / pi
#include <spool/spool.h>

#include <absl/flags/flag.h>
#include <absl/strings/str_format.h>

#include <chrono>
#include <numbers>
#include <vector>

#include "command_line.h"
#include "picture.h"

ABSL_FLAG(int, iterations, 2500, "iterations of L-BFGS");
ABSL_FLAG(uint64_t, seed, 0, "seeds the weights and the points");
ABSL_FLAG(std::string, picture, "burgers.png", "where to draw the solution and its error");

namespace {

namespace nn = spool::nn;
using spool::DType;
using spool::Tensor;
using std::numbers::pi;

constexpr double kViscosity = 0.01 / pi;
constexpr int64_t kWidth = 20;
constexpr int kHiddenLayers = 8;
constexpr int64_t kPoints = 10'000;
// So few points at a time keep the whole computation in the cache.
constexpr int64_t kPointsAtOnce = 250;

// With PyTorch's initialisation, so deep and narrow a net starts out almost constant. This is Glorot's.
nn::Linear Layer(int64_t in, int64_t out, spool::Generator& rng) {
  const double stddev = std::sqrt(2 / static_cast<double>(in + out));
  return {spool::Variable(RandomNormal({out, in}, rng, {.stddev = stddev, .dtype = DType::kF64})),
          spool::Variable(spool::Zeros(out, DType::kF64))};
}

nn::Sequential Net(spool::Generator& rng) {
  nn::Sequential net;
  for (int i = 0; i < kHiddenLayers; ++i)
    net.layers.insert(net.layers.end(), {Layer(i == 0 ? 2 : kWidth, kWidth, rng), spool::Tanh});
  net.layers.emplace_back(Layer(kWidth, 1, rng));
  return net;
}

// For columns x and t. Whatever the net gives, this meets the initial and boundary conditions. Stretching x
// lets it form a steep front sooner.
Tensor Solution(const nn::Sequential& net, const Tensor& x, const Tensor& t) {
  return t * (1 - Square(x)) * net(spool::Concat({3 * x, 2 * t - 1}, 1)) - (1 - t) * Sin(pi * x);
}

Tensor Residual(const nn::Sequential& net, const Tensor& x, const Tensor& t) {
  const Tensor ones = OnesLike(x);
  const auto with_slope = [&](const Tensor& at) {
    return Jvp([&](const Tensor& v) { return Solution(net, v, t); }, at, ones);
  };
  const auto [first, second] = Jvp(with_slope, x, ones);
  const Tensor u_t = Jvp([&](const Tensor& when) { return Solution(net, x, when); }, t, ones).tangent;
  return u_t + first.value * first.tangent - kViscosity * second.tangent;
}

// By the Cole-Hopf transformation, u is a weighted mean of the initial values. For x [n, 1] and one t, it gives [n].
Tensor Exact(const Tensor& x, double t) {
  const Tensor z = spool::Linspace(-12, 12, 2001, DType::kF64);
  const Tensor angle = pi * (x - std::sqrt(4 * kViscosity * t) * z);
  return -Sum(Softmax(-Cos(angle) / (2 * pi * kViscosity) - Square(z)) * Sin(angle), 1);
}

// From 0 to 1, with one in each of `kPoints` equal intervals.
Tensor Stratified(spool::Generator& rng) {
  return Unsqueeze((RandomPermutation(kPoints, rng) + RandomUniform(kPoints, rng, {.dtype = DType::kF64})) / kPoints,
                   1);
}

// The exact solution at 256 places by 101 times.
struct Grid {
  Grid() {
    const Tensor places = Unsqueeze(spool::Linspace(-1, 1, 256, DType::kF64), 1);
    std::vector<Tensor> columns;
    for (int hundredths = 0; hundredths <= 100; ++hundredths) columns.push_back(Exact(places, hundredths / 100.0));
    exact = Stack(columns, 1);
    x = Reshape(BroadcastTo(places, exact.shape()), {-1, 1});
    t = Reshape(BroadcastTo(spool::Linspace(0, 1, 101, DType::kF64), exact.shape()), {-1, 1});
  }

  Tensor ErrorOf(const nn::Sequential& net) const { return Reshape(Solution(net, x, t), exact.shape()) - exact; }
  double RelativeErrorOf(const nn::Sequential& net) const {
    return (Norm(ErrorOf(net)) / Norm(exact)).Item<double>().value_or(NAN);
  }

  Tensor x;
  Tensor t;
  Tensor exact;
};

absl::Status Train(const nn::Sequential& net, const Grid& grid, spool::Generator& rng) {
  constexpr int64_t kIterationsOfACall = 100;
  // More of the points lie near x = 0, where the front forms.
  const Tensor even = 2 * Stratified(rng) - 1;
  const nn::Batches parts({even * (1 + Abs(even)) / 2, Stratified(rng)}, {.size = kPointsAtOnce});
  // L-BFGS passes over curvatures below 1e-10, which a mean would reach too soon.
  const auto of_part = spool::Compile(spool::ValueAndGrad(
      [&](const Tensor& x, const Tensor& t) { return Sum(Square(Residual(net, x, t))); }, nn::Parameters(net)));
  const auto evaluate = [&] {
    nn::Lbfgs::Evaluation total = std::apply(of_part, parts[0]);
    for (int64_t part = 1; part < parts.size(); ++part) {
      const auto [loss, gradients] = std::apply(of_part, parts[part]);
      total.value += loss;
      for (size_t i = 0; i < gradients.size(); ++i) total.gradient[i] += gradients[i];
    }
    return total;
  };

  const int64_t iterations = absl::GetFlag(FLAGS_iterations);
  nn::Lbfgs lbfgs(
      nn::Parameters(net),
      {.iterations = std::min(iterations, kIterationsOfACall), .gradient_tolerance = 0, .change_tolerance = 0});
  const auto start = std::chrono::steady_clock::now();
  for (int64_t asked = 0; asked < iterations; asked += kIterationsOfACall) {
    const absl::StatusOr<double> loss = lbfgs.Step(evaluate).Item<double>();
    RETURN_IF_ERROR(loss.status());
    const double done = lbfgs.iterations().Read().Item<double>().value_or(0);
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    absl::PrintF("iteration %.0f  loss %.3e  error %.4f  %.1f ms each\n", done, *loss, grid.RelativeErrorOf(net),
                 time.count() / done);
  }
  return absl::OkStatus();
}

absl::Status Run() {
  if (absl::GetFlag(FLAGS_iterations) < 1) return absl::InvalidArgumentError("--iterations must be positive");
  spool::Generator rng(absl::GetFlag(FLAGS_seed));
  const nn::Sequential net = Net(rng);
  const Grid grid;
  RETURN_IF_ERROR(Train(net, grid, rng));
  const Tensor error = grid.ErrorOf(net);
  const absl::Status drawn = WritePicture(grid.exact + error, error, absl::GetFlag(FLAGS_picture));
  if (drawn.ok()) {
    absl::PrintF("%s shows the solution, and below it the error, which is at most %.4f\n", absl::GetFlag(FLAGS_picture),
                 Max(Abs(error)).Item<double>().value_or(0));
  }
  absl::PrintF("relative error %.4f\n", grid.RelativeErrorOf(net));
  return drawn;
}

}  // namespace

int main(int argc, char** argv) {
  return RunExample(argc, argv,
                    {"pinn",
                     "Solves Burgers' equation with a network, and compares that with the exact solution.",
                     {"iterations", "seed", "picture"}},
                    Run);
}
