// The elementwise functions of complex numbers, in terms of their parts.
#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/cast.h>
#include <spool/ops/complex.h>
#include <spool/ops/complex/parts.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/slice.h>

#include <cmath>
#include <numbers>
#include <optional>

namespace spool::internal {
namespace {

ComplexParts Squared(const ComplexParts& z) { return {(z.real - z.imag) * (z.real + z.imag), 2 * z.real * z.imag}; }

// Scaling the divisor keeps its square in range.
ComplexParts Quotient(const ComplexParts& a, const ComplexParts& b) {
  const Tensor scale = StopGradient(Maximum(Abs(b.real), Abs(b.imag)));
  const auto scaled = [&](const Tensor& part) { return Where(IsInf(part), Sign(part), part / scale); };
  const ComplexParts unit{scaled(b.real), scaled(b.imag)};
  const Tensor square = Square(unit.real) + Square(unit.imag);
  const ComplexParts turned = Product(a, {unit.real / square, -unit.imag / square});
  return {turned.real / scale, turned.imag / scale};
}

ComplexParts RealNumber(double value, DType dtype) { return {Immediate(value, dtype), Immediate(0, dtype)}; }
ComplexParts Inverse(const ComplexParts& z) { return Quotient(RealNumber(1, z.real.dtype()), z); }

// The sign of a zero says which side of the negative axis a number is on.
ComplexParts Root(const ComplexParts& z) {
  const Tensor right = z.real >= 0;
  const Tensor larger = Sqrt(0.5 * Where(right, z.real, -z.real) + 0.5 * Hypot(z.real, z.imag));
  const Tensor smaller = DivNoNan(0.5 * z.imag, larger);
  const Tensor below = z.imag < 0 || 1 / z.imag < 0;
  return {Where(right, larger, Where(below, -smaller, smaller)), Where(right, smaller, Where(below, -larger, larger))};
}

// A sine of 0 gives 0, even beside a factor that has overflowed.
ComplexParts Turned(const Tensor& along, const Tensor& across, const Tensor& angle) {
  return {along * Cos(angle), Where(angle == 0 && IsInf(across), 0, across) * Sin(angle)};
}

ComplexParts Exponential(const ComplexParts& z) {
  const Tensor magnitude = Exp(z.real);
  return Turned(magnitude, magnitude, z.imag);
}

ComplexParts Logarithm(const ComplexParts& z, double unit = 1) {
  return {Log(Hypot(z.real, z.imag)) * unit, Atan2(z.imag, z.real) * unit};
}

ComplexParts HyperbolicSine(const ComplexParts& z) { return Turned(Sinh(z.real), Cosh(z.real), z.imag); }
ComplexParts HyperbolicCosine(const ComplexParts& z) { return Turned(Cosh(z.real), Sinh(z.real), z.imag); }

// The addition theorem, in which nothing overflows.
ComplexParts HyperbolicTangent(const ComplexParts& z) {
  const Tensor along = Tanh(z.real);
  const Tensor across = Tan(z.imag);
  const Tensor divisor = 1 + Square(along * across);
  return {along * (1 + Square(across)) / divisor, across * OpCall(ops::kTanhSlope, z.real).Run() / divisor};
}

ComplexParts Swapped(const ComplexParts& z) { return {z.imag, z.real}; }

ComplexParts WholePower(const ComplexParts& z, int exponent) {
  if (exponent < 0) return WholePower(Inverse(z), -exponent);
  if (exponent < 2) return exponent == 1 ? z : ComplexParts{OnesLike(z.real), ZerosLike(z.real)};
  const ComplexParts even = Squared(WholePower(z, exponent / 2));
  return exponent % 2 == 0 ? even : Product(even, z);
}

// At 0, the logarithm's infinity would meet a zero.
ComplexParts Power(const ComplexParts& z, const ComplexParts& exponent) {
  const Tensor zero = z.real == 0 && z.imag == 0;
  const Tensor vanishes = zero && exponent.real > 0;
  const Tensor settled = vanishes || (zero && exponent.real == 0 && exponent.imag == 0);
  const ComplexParts power = Exponential(Product(exponent, Logarithm({Where(settled, 1, z.real), z.imag})));
  return {Where(vanishes, 0, power.real), Where(vanishes, 0, power.imag)};
}

class ComplexMap {
 public:
  ComplexMap(const AbstractOperation& op, DType dtype) : op_(op), dtype_(dtype) {}

  // Undefined for an op that has no meaning for complex numbers.
  Tensor Run() const {
    if (const Tensor pairs = OnBothParts(); pairs.defined()) return ViewAsComplex(pairs);
    const ComplexParts z = PartsOf(0);
    Tensor results[2];
    Fused([&] {
      results[0] = RealResult(z);
      if (const std::optional<ComplexParts> parts = results[0].defined() ? std::nullopt : ComplexResult(z)) {
        results[0] = parts->real;
        results[1] = parts->imag;
      }
      return results[0];
    });
    return results[1].defined() ? MakeComplex(results[0], results[1]) : results[0];
  }

 private:
  bool IsReal(int i) const { return !IsComplex(op_.input(i).dtype()); }
  Tensor Pairs(int i) const { return PairsOf(op_.input(i), dtype_); }
  // A real input, once for each part. Broadcasting it along so short an axis would be slower.
  Tensor Beside(int i) const {
    return op_.input(i).rank() > 0 ? Stack({op_.input(i), op_.input(i)}, -1) : op_.input(i);
  }
  ComplexParts PartsOf(int i) const {
    if (IsReal(i)) return {op_.input(i), Immediate(0, dtype_)};
    return ComplexParts::OfPairs(Pairs(i));
  }

  Tensor OnBothParts() const {
    switch (op_.def().id) {
      case ops::kNegId: return -Pairs(0);
      case ops::kAddId: return Pairs(0) + Pairs(1);
      case ops::kSubId: return Pairs(0) - Pairs(1);
      case ops::kMulId:
        if (IsReal(0)) return Beside(0) * Pairs(1);
        return IsReal(1) ? Pairs(0) * Beside(1) : ProductOfPairs(Pairs(0), Pairs(1));
      case ops::kDivId: return IsReal(1) ? Pairs(0) / Beside(1) : Tensor();
      case ops::kWhereId: return Where(Beside(0), Pairs(1), Pairs(2));
      default: return {};
    }
  }

  Tensor RealResult(const ComplexParts& z) const {
    switch (op_.def().id) {
      case ops::kAbsId: return Hypot(z.real, z.imag);
      case ops::kIsNanId: return IsNan(z.real) || IsNan(z.imag);
      case ops::kIsInfId: return IsInf(z.real) || IsInf(z.imag);
      case ops::kIsFiniteId: return IsFinite(z.real) && IsFinite(z.imag);
      case ops::kEqualId: return IsEqual(z, PartsOf(1));
      case ops::kNotEqualId: return !IsEqual(z, PartsOf(1));
      default: return {};
    }
  }
  static Tensor IsEqual(const ComplexParts& a, const ComplexParts& b) { return a.real == b.real && a.imag == b.imag; }

  std::optional<ComplexParts> ComplexResult(const ComplexParts& z) const {
    switch (op_.def().id) {
      case ops::kDivId: return Quotient(z, PartsOf(1));
      case ops::kPowId: return PowerOf(z);
      case ops::kSignId: {
        const Tensor magnitude = Hypot(z.real, z.imag);
        return ComplexParts{DivNoNan(z.real, magnitude), DivNoNan(z.imag, magnitude)};
      }
      case ops::kSquareId: return Squared(z);
      case ops::kReciprocalId: return Inverse(z);
      case ops::kSqrtId: return Root(z);
      case ops::kRsqrtId: return Inverse(Root(z));
      case ops::kExpId: return Exponential(z);
      case ops::kLogId: return Logarithm(z);
      case ops::kLog2Id: return Logarithm(z, std::numbers::log2e);
      case ops::kLog10Id: return Logarithm(z, std::numbers::log10e);
      case ops::kSinhId: return HyperbolicSine(z);
      case ops::kCoshId: return HyperbolicCosine(z);
      case ops::kTanhId: return HyperbolicTangent(z);
      case ops::kSinId: return Swapped(HyperbolicSine(Swapped(z)));
      case ops::kCosId: return HyperbolicCosine({-z.imag, z.real});
      case ops::kTanId: return Swapped(HyperbolicTangent(Swapped(z)));
      default: return std::nullopt;
    }
  }

  // Products keep a small whole power exact, and give it derivatives at 0.
  ComplexParts PowerOf(const ComplexParts& z) const {
    constexpr double kMaxWhole = 100;
    const auto* number = IsReal(1) ? dyn_cast<ImmediateHandle>(op_.input(1).handle()) : nullptr;
    const double exponent = number != nullptr ? number->number().ToDouble() : NAN;
    if (std::abs(exponent) <= kMaxWhole && exponent == std::floor(exponent))
      return WholePower(z, static_cast<int>(exponent));
    return Power(z, PartsOf(1));
  }

  const AbstractOperation& op_;
  DType dtype_;
};

}  // namespace

void MapParts(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  PublicCall call(op.def().name);
  DType dtype = DType::kC64;
  Shape shape;
  for (int i = 0; i < op.num_inputs(); ++i) {
    dtype = Promote(dtype, PromotingDType(op.input(i)));
    if (!BroadcastWith(shape, op.input(i).shape()))
      call.Refuse("cannot broadcast ", op.input(0), " with ", op.input(i));
  }
  if (&op.def() == &ops::kWhere && op.input(0).dtype() != DType::kBool)
    call.Refuse("the condition must be bool, but it is ", op.input(0));
  const Tensor result = call.failed() ? call.error() : ComplexMap(op, RealDType(dtype)).Run();
  outputs[0] = result.defined() ? result : call.Refuse("is not defined for ", TensorSpec{dtype, shape});
}

}  // namespace spool::internal
