// What each elementwise op does to one value, written once for every back end.
//
// V is a scalar or a SIMD vector. This file has no includes and no guard: a back end includes it inside a namespace
// of its own, once for each instruction set, after defining SPOOL_FUNCTOR as the qualifiers that a function needs
// there. For its value types the back end supplies the operators, Select, AllOf, and the functions that start with
// "Math".

#define SPOOL_UNARY(Name, expression) \
  struct Name##Functor {              \
    template <class V>                \
    SPOOL_FUNCTOR auto Apply(V x) {   \
      return expression;              \
    }                                 \
  }

#define SPOOL_BINARY(Name, expression)   \
  struct Name##Functor {                 \
    template <class V>                   \
    SPOOL_FUNCTOR auto Apply(V a, V b) { \
      return expression;                 \
    }                                    \
  }

// clang-format off
SPOOL_UNARY(Neg,        -x);
SPOOL_UNARY(Abs,        MathAbs(x));
SPOOL_UNARY(Sign,       Select(V(0) < x, V(1), Select(x < V(0), V(-1), V(0))));
SPOOL_UNARY(Square,     x * x);
SPOOL_UNARY(Floor,      MathFloor(x));
SPOOL_UNARY(Ceil,       MathCeil(x));
SPOOL_UNARY(Round,      MathRound(x));
SPOOL_UNARY(Reciprocal, V(1) / x);
SPOOL_UNARY(Sqrt,       MathSqrt(x));
SPOOL_UNARY(Rsqrt,      V(1) / MathSqrt(x));
SPOOL_UNARY(Exp,        MathExp(x));
SPOOL_UNARY(Expm1,      MathExpm1(x));
SPOOL_UNARY(Log,        MathLog(x));
SPOOL_UNARY(Log1p,      MathLog1p(x));
SPOOL_UNARY(Log2,       MathLog2(x));
SPOOL_UNARY(Log10,      MathLog10(x));
SPOOL_UNARY(Sin,        MathSin(x));
SPOOL_UNARY(Cos,        MathCos(x));
SPOOL_UNARY(Tan,        MathTan(x));
SPOOL_UNARY(Asin,       MathAsin(x));
SPOOL_UNARY(Acos,       MathAcos(x));
SPOOL_UNARY(Atan,       MathAtan(x));
SPOOL_UNARY(Sinh,       MathSinh(x));
SPOOL_UNARY(Cosh,       MathCosh(x));
SPOOL_UNARY(Asinh,      MathAsinh(x));
SPOOL_UNARY(Acosh,      MathAcosh(x));
SPOOL_UNARY(Atanh,      MathAtanh(x));
SPOOL_UNARY(Lgamma,     MathLgamma(x));
SPOOL_UNARY(Erf,        MathErf(x));
SPOOL_UNARY(Erfc,       MathErfc(x));
SPOOL_UNARY(Tanh,       MathTanh(x));
SPOOL_UNARY(Softplus,   Select(x < V(0), V(0), x) + MathLog1p(MathDecay(x)));
SPOOL_UNARY(Relu,       Select(x < V(0), V(0), x));
SPOOL_UNARY(IsNan,      !(x == x));
SPOOL_UNARY(IsInf,      (x == x) & !(x * V(0) == V(0)));
SPOOL_UNARY(IsFinite,   x * V(0) == V(0));
SPOOL_UNARY(LogicalNot, !x);

SPOOL_BINARY(Add,          a + b);
SPOOL_BINARY(Sub,          a - b);
SPOOL_BINARY(Mul,          a * b);
SPOOL_BINARY(Div,          a / b);
SPOOL_BINARY(Pow,          MathPow(a, b));
SPOOL_BINARY(Atan2,        MathAtan2(a, b));
SPOOL_BINARY(Hypot,        MathHypot(a, b));
SPOOL_BINARY(Xlogy,        Select((a == V(0)) & (b == b), V(0), a * MathLog(b)));
SPOOL_BINARY(Polygamma,    MathPolygamma(a, b));
SPOOL_BINARY(Maximum,      Select((a < b) | !(b == b), b, a));
SPOOL_BINARY(Minimum,      Select((b < a) | !(b == b), b, a));
SPOOL_BINARY(Equal,        a == b);
SPOOL_BINARY(NotEqual,     !(a == b));
SPOOL_BINARY(Less,         a < b);
SPOOL_BINARY(LessEqual,    a <= b);
SPOOL_BINARY(LogicalAnd,   a & b);
SPOOL_BINARY(LogicalOr,    a | b);
// clang-format on

struct WhereFunctor {
  template <class Condition, class V>
  SPOOL_FUNCTOR V Apply(Condition condition, V a, V b) {
    return Select(condition, a, b);
  }
};

// The remainder of truncating division has the sign of `a`. These two round down, so theirs has the sign of `b`.
struct RemainderFunctor {
  template <class V>
  SPOOL_FUNCTOR auto RoundedUp(V remainder, V b) {
    return ((remainder < V(0)) & (V(0) < b)) | ((V(0) < remainder) & (b < V(0)));
  }
  template <class V>
  SPOOL_FUNCTOR V Apply(V a, V b) {
    const V remainder = MathFmod(a, b);
    return Select(RoundedUp(remainder, b), V(remainder + b), remainder);
  }
};

// Floor(a / b) would be wrong where the quotient rounds up to a whole number, as that of 1 and 0.1 does.
struct FloorDivFunctor {
  template <class V>
  SPOOL_FUNCTOR V Apply(V a, V b) {
    const V remainder = MathFmod(a, b);
    const V truncated = MathRound(MathQuotient(Select(b == V(0), a, V(a - remainder)), b));
    return Select(RemainderFunctor::RoundedUp(remainder, b), V(truncated - V(1)), truncated);
  }
};

struct LogAddExpFunctor {
  template <class V>
  SPOOL_FUNCTOR V Apply(V a, V b) {
    // Equal infinities have no difference.
    return MaximumFunctor::Apply(a, b) + MathLog1p(MathDecay(Select(a == b, V(0), a - b)));
  }
};

// The exponent is never positive, so nothing overflows and both tails keep their precision.
struct SigmoidFunctor {
  // The sigmoid of |x|.
  template <class V>
  SPOOL_FUNCTOR V Upper(V x) {
    return V(1) / (V(1) + MathDecay(x));
  }
  template <class V>
  SPOOL_FUNCTOR V Apply(V x) {
    return Select(x < V(0), MathDecay(x) * Upper(x), Upper(x));
  }
};

// The usual y (1 - y) and 1 - y^2 lose these two slopes in the tails. They are written through the functions all the
// same, so that a loop for a function and its slope divides only once.
struct SigmoidSlopeFunctor {
  template <class V>
  SPOOL_FUNCTOR V Apply(V x) {
    const V upper = SigmoidFunctor::Upper(x);
    return MathDecay(x) * upper * upper;
  }
};

struct TanhSlopeFunctor {
  template <class V>
  SPOOL_FUNCTOR V Apply(V x) {
    const V above = V(1) + MathAbs(MathTanh(x));
    return MathDecay(x + x) * (above * above);
  }
};

struct TanhCurvatureFunctor {
  template <class V>
  SPOOL_FUNCTOR V Apply(V x) {
    return V(-2) * MathTanh(x) * TanhSlopeFunctor::Apply(x);
  }
};

// Both forms are x times a distribution function. They use Erfc and Sigmoid, since 1 + Erf and 1 + Tanh cancel in the
// lower tail. Past 40 that function is 0 or 1 in every dtype, and stopping there keeps infinity from meeting zero.
struct GeluFunctor {
  template <class V>
  SPOOL_FUNCTOR V Bounded(V x) {
    return Select(x < V(-40), V(-40), Select(V(40) < x, V(40), x));
  }
  template <class V>
  SPOOL_FUNCTOR V Argument(V x) {
    return Bounded(x) * V(-0.70710678118654752);
  }
  template <class V>
  SPOOL_FUNCTOR V Apply(V x) {
    return Select(x < V(-40), V(-40), x) * (V(0.5) * MathErfc(Argument(x)));
  }
};

struct GeluSlopeFunctor {
  template <class V>
  SPOOL_FUNCTOR V Apply(V x) {
    const V z = GeluFunctor::Argument(x);
    return V(0.5) * MathErfc(z) - V(0.56418958354775629) * z * MathGaussian(z);
  }
};

struct GeluTanhFunctor {
  static constexpr double kLinear = 1.5957691216057308;  // 2 sqrt(2 / pi)
  static constexpr double kCubic = 0.044715 * kLinear;

  template <class V>
  SPOOL_FUNCTOR V Argument(V bounded) {
    return bounded * (V(kLinear) + V(kCubic) * (bounded * bounded));
  }
  template <class V>
  SPOOL_FUNCTOR V Apply(V x) {
    return Select(x < V(-40), V(-40), x) * SigmoidFunctor::Apply(Argument(GeluFunctor::Bounded(x)));
  }
};

struct GeluTanhSlopeFunctor {
  template <class V>
  SPOOL_FUNCTOR V Apply(V x) {
    const V bounded = GeluFunctor::Bounded(x);
    const V z = GeluTanhFunctor::Argument(bounded);
    const V z_slope = V(GeluTanhFunctor::kLinear) + V(3 * GeluTanhFunctor::kCubic) * (bounded * bounded);
    return SigmoidFunctor::Apply(z) + bounded * z_slope * SigmoidSlopeFunctor::Apply(z);
  }
};

// Zero times anything else is zero already, and NaN is rare.
struct ChainProductFunctor {
  template <class V>
  SPOOL_FUNCTOR V Apply(V a, V b) {
    const V product = a * b;
    if (AllOf(product == product)) [[likely]]
      return product;
    return Select(((a == V(0)) | (b == V(0))) & !(product == product), V(0), product);
  }
};

#undef SPOOL_UNARY
#undef SPOOL_BINARY
