// Fits Lotka and Volterra's equations of prey and predators to noisy counts of both, and says how sure the fit is.
#include <spool/spool.h>

#include <absl/flags/flag.h>
#include <absl/strings/str_format.h>

#include <cmath>

#include "chart.h"
#include "command_line.h"

ABSL_FLAG(double, noise, 0.15, "the standard deviation of the logarithm of a count");
ABSL_FLAG(uint64_t, seed, 0, "seeds the noise");
ABSL_FLAG(std::string, picture, "calibration.svg", "where to draw the fit");

namespace {

using spool::DType;
using spool::Tensor;

constexpr const char* kNames[] = {"prey's growth",     "predation",  "predators' deaths",
                                  "predators' growth", "first prey", "first predators"};

// The logarithms [times, 2] of both populations, given the logarithms of what kNames lists.
Tensor Populations(const Tensor& unknowns, const Tensor& times) {
  const std::vector<Tensor> k = Unstack(Exp(unknowns));
  const auto rate = [&](const Tensor& /*t*/, const Tensor& y) {
    const std::vector<Tensor> count = Unstack(Exp(y));
    return spool::Stack({k[0] - k[1] * count[1], k[3] * count[0] - k[2]});
  };
  return OdeSolve(rate, Slice(unknowns, 0, 4, 6), times, {.relative_tolerance = 1e-9}).y;
}

absl::Status Run() {
  const double noise = absl::GetFlag(FLAGS_noise);
  if (noise <= 0 || !std::isfinite(noise)) return absl::InvalidArgumentError("--noise must be positive");
  spool::Generator rng(absl::GetFlag(FLAGS_seed));
  const Tensor truth = Log(spool::Constant<double>({0.55, 0.028, 0.8, 0.024, 33, 6}));
  const Tensor years = spool::Arange(21, DType::kF64);
  const Tensor seen = Populations(truth, years) + noise * Cast(RandomNormal({21, 2}, rng), DType::kF64);

  const auto calibrate = spool::Compile([&](const Tensor& guess) {
    const auto residuals = [&](const Tensor& unknowns) { return Populations(unknowns, years) - seen; };
    return LeastSquares(residuals, guess, {.tolerance = 1e-6, .covariance = true});
  });
  const auto fit = calibrate(Log(spool::Constant<double>({0.5, 0.02, 0.7, 0.02, 20, 10})));

  // The covariance of the unknowns gives that of the curve through its Jacobian, here ten years past the counts too.
  const Tensor times = spool::Linspace(0, 30, 301, DType::kF64);
  const auto curve = [&](const Tensor& unknowns) { return Populations(unknowns, times); };
  const Tensor slopes = spool::Jacobian(curve, {.mode = spool::JacobianMode::kForward})(fit.x);
  const Tensor spread = 1.96 * Sqrt(Sum(MatMul(slopes, fit.covariance) * slopes, -1));
  const Tensor fitted = curve(fit.x);
  RETURN_IF_ERROR(DrawChart({years, Exp(seen), times, Exp(fitted), Exp(fitted - spread), Exp(fitted + spread)},
                            absl::GetFlag(FLAGS_picture)));

  const Tensor deviations = Sqrt(Diagonal(fit.covariance));
  const auto table =
      spool::Stack({Exp(truth), Exp(fit.x), 100 * deviations, Abs(fit.x - truth) / deviations}, 1).ToVector<double>();
  RETURN_IF_ERROR(table.status());
  double worst = 0;
  for (size_t i = 0; i < std::size(kNames); ++i) {
    const double* const row = &(*table)[4 * i];
    absl::PrintF("%-18s true %7.4g   fitted %7.4g +- %4.1f%%\n", kNames[i], row[0], row[1], row[2]);
    worst = std::max(worst, row[3]);
  }
  absl::PrintF("%s shows the fit\nworst miss %.2f standard deviations\n", absl::GetFlag(FLAGS_picture), worst);
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  return RunExample(
      argc, argv, {"calibrate", "Fits a differential equation to noisy readings.", {"noise", "seed", "picture"}}, Run);
}
