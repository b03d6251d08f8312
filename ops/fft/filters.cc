// The windows and the mel filters of stft.h.
#include <spool/abstract/execution/public_call.h>
#include <spool/ops/activation.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/fft.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/slice.h>
#include <spool/ops/stft.h>

#include <cmath>
#include <numbers>

namespace spool {
namespace {

using internal::PublicCall;

// `shape` gets the positions from -1 to 1.
Tensor WindowOf(const char* function, int64_t length, const WindowOptions& options, Tensor (*shape)(const Tensor&)) {
  PublicCall call(function);
  if (length < 0 || !IsFloating(options.dtype))
    return call.Refuse("needs a length of at least 0 and a floating dtype, but got ", length, " and ", options.dtype);
  if (length <= 1) return Ones(length, options.dtype);
  const int64_t period = options.periodic ? length : length - 1;
  return Cast(shape((2 * Arange(length, DType::kF64) - period) / period), options.dtype);
}

Tensor Wave(const Tensor& position, int harmonic) { return Cos(harmonic * std::numbers::pi * position); }

// Slaney's scale has 15 mels up to the knee, and 27 for each factor of 6.4 above it.
constexpr double kKneeHertz = 1000;
constexpr double kKneeMels = 15;
double LogStep() { return std::log(6.4) / 27; }

double MelsOf(double hertz, MelScale scale) {
  if (scale == MelScale::kHtk) return 2595 * std::log10(1 + hertz / 700);
  return hertz < kKneeHertz ? hertz * kKneeMels / kKneeHertz : kKneeMels + std::log(hertz / kKneeHertz) / LogStep();
}

Tensor HertzOf(const Tensor& mels, MelScale scale) {
  if (scale == MelScale::kHtk) return 700 * Expm1(mels * (std::numbers::ln10 / 2595));
  return kKneeHertz * Minimum(mels / kKneeMels, 1) * Exp(LogStep() * Relu(mels - kKneeMels));
}

}  // namespace

Tensor HannWindow(int64_t length, const WindowOptions& options) {
  return WindowOf("HannWindow", length, options, [](const Tensor& x) { return 0.5 + 0.5 * Wave(x, 1); });
}

Tensor HammingWindow(int64_t length, const WindowOptions& options) {
  return WindowOf("HammingWindow", length, options, [](const Tensor& x) { return 0.54 + 0.46 * Wave(x, 1); });
}

Tensor BlackmanWindow(int64_t length, const WindowOptions& options) {
  return WindowOf("BlackmanWindow", length, options,
                  [](const Tensor& x) { return Relu(0.42 + 0.5 * Wave(x, 1) + 0.08 * Wave(x, 2)); });
}

Tensor BartlettWindow(int64_t length, const WindowOptions& options) {
  return WindowOf("BartlettWindow", length, options, [](const Tensor& x) { return 1 - Abs(x); });
}

Tensor MelFilterBank(int64_t mels, int64_t n_fft, double sample_rate, const MelOptions& options) {
  PublicCall call("MelFilterBank");
  const double highest = options.highest.value_or(sample_rate / 2);
  if (mels < 1 || n_fft < 1 || !(sample_rate > 0) || !IsFloating(options.dtype)) {
    return call.Refuse("needs positive sizes and rate, and a floating dtype, but got ", mels, ", ", n_fft, ", ",
                       sample_rate, " and ", options.dtype);
  }
  if (!(options.lowest >= 0 && options.lowest < highest && std::isfinite(highest)))
    return call.Refuse("there are no frequencies from ", options.lowest, " to ", highest, " Hz");

  const Tensor evenly =
      Linspace(MelsOf(options.lowest, options.scale), MelsOf(highest, options.scale), mels + 2, DType::kF64);
  const Tensor corners = Unsqueeze(HertzOf(evenly, options.scale), 1);
  const auto corner = [&](int64_t first) { return Slice(corners, 0, first, first + mels); };
  const Tensor hertz = RfftFrequencies(n_fft, 1 / sample_rate, DType::kF64);
  const Tensor triangles =
      Relu(Minimum((hertz - corner(0)) / (corner(1) - corner(0)), (corner(2) - hertz) / (corner(2) - corner(1))));
  return Cast(options.normalized ? triangles * 2 / (corner(2) - corner(0)) : triangles, options.dtype);
}

}  // namespace spool
