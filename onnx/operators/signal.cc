// Fourier transforms and windows. A last axis has the one or two parts of each number.
#include <spool/onnx/import/operators.h>
#include <spool/ops/cast.h>
#include <spool/ops/complex.h>
#include <spool/ops/create.h>
#include <spool/ops/fft.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/slice.h>
#include <spool/ops/stft.h>

#include <numbers>

namespace spool::internal::onnx {
namespace {

Tensor NumbersIn(const Tensor& parts) { return parts.dim(-1) == 1 ? Squeeze(parts, -1) : ViewAsComplex(Widen(parts)); }

Values Dft(const Call& c) {
  const Tensor given = c.x(0, 2, kMaxRank);
  const int64_t axis = c.Has(2) ? c.ReadInteger(2) : c.Int("axis", c.opset() < 20 ? 1 : -2);
  const FftOptions options{AxisOf(axis, given.rank()), c.Has(1) ? Dims(c.ReadInteger(1)) : Dims()};
  // ONNX's reference computes in f64.
  const Tensor x = NumbersIn(Cast(given, DType::kF64));
  if (c.Flag("inverse") && c.Flag("onesided")) return RoundLike(Unsqueeze(Irfft(x, options), -1), given);
  return RoundLike(ViewAsReal((c.Flag("inverse") ? Ifft : c.Flag("onesided") ? Rfft : Fft)(x, options)), given);
}

Values ShortTimeDft(const Call& c) {
  const Tensor given = c.x(0, 2, 3);
  const Tensor x = given.rank() == 3 ? NumbersIn(given) : given;
  const bool onesided = c.Flag("onesided", true);
  if (onesided && IsComplex(x.dtype())) Refuse("a complex signal has no one-sided spectrum");
  const Tensor spectra =
      Stft(onesided ? x : Cast(x, Promote(x.dtype(), DType::kC64)), c.Has(3) ? c.ReadInteger(3) : c.x(2).size(),
           {.hop = c.ReadInteger(1), .window = c.Optional(2), .center = false});
  return RoundLike(ViewAsReal(Transpose(spectra)), given);
}

Tensor CosineWindow(const Call& c, double level, double first, double second = 0) {
  const int64_t size = Bounded("the size", c.ReadInteger(0));
  const Tensor angle = 2 * std::numbers::pi * Arange(size, DType::kF64) / (c.Flag("periodic", true) ? size : size - 1);
  return Cast(level - first * Cos(angle) + second * Cos(2 * angle), c.Type("output_datatype", DType::kF32));
}

Values Hamming(const Call& c) {
  return c.opset() < 29 ? CosineWindow(c, 25.0 / 46, 21.0 / 46)
                        : CosineWindow(c, c.Float("alpha", 0.54), c.Float("beta", 0.46));
}

// clang-format off
constexpr Operator kSignalOperators[] = {
    {"DFT",            Dft, "axis inverse onesided", 0b110},
    {"STFT",           ShortTimeDft, "onesided", 0b1010},
    {"HannWindow",     SPOOL_RUN(CosineWindow(c, 0.5, 0.5)), "output_datatype periodic", 0b1},
    {"HammingWindow",  Hamming, "alpha beta output_datatype periodic", 0b1},
    {"BlackmanWindow", SPOOL_RUN(CosineWindow(c, 0.42, 0.5, 0.08)), "output_datatype periodic", 0b1},
};
// clang-format on

}  // namespace

absl::Span<const Operator> SignalOperators() { return kSignalOperators; }

}  // namespace spool::internal::onnx
