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

// Both forms are x times a distribution function. They use its tail and Sigmoid, since 1 + Erf and 1 + Tanh cancel in
// the lower tail. Past 40 that function is 0 or 1 in every dtype, and stopping there keeps infinity from meeting zero.
struct GeluFunctor {
  template <class V>
  SPOOL_FUNCTOR V Bounded(V x) {
    return Select(x < V(-40), V(-40), Select(V(40) < x, V(40), x));
  }
  template <class V>
  SPOOL_FUNCTOR V Size(V x) {
    return Select(V(40) < MathAbs(x), V(40), MathAbs(x));
  }
  template <class V>
  SPOOL_FUNCTOR V Apply(V x) {
    const V lost = Size(x) * MathNormalTail(Size(x));
    return Select(x < V(0), -lost, x - lost);
  }
};

struct GeluSlopeFunctor {
  template <class V>
  SPOOL_FUNCTOR V Apply(V x) {
    const V size = GeluFunctor::Size(x);
    const V left = MathNormalTail(size) - V(0.39894228040143268) * size * MathNormalBell(size);
    return Select(x < V(0), left, V(1) - left);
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

struct LeakyReluFunctor {
  template <class V>
  SPOOL_FUNCTOR V Apply(V x, V slope) {
    return Select(x <= V(0), ChainProductFunctor::Apply(x, slope), x);
  }
};

struct ClipFunctor {
  template <class V>
  SPOOL_FUNCTOR V Apply(V x, V min, V max) {
    // Only a bound that is NaN needs the care that those take.
    if (!AllOf(min <= max)) return MinimumFunctor::Apply(MaximumFunctor::Apply(x, min), max);
    const V raised = Select(x < min, min, x);
    return Select(max < raised, max, raised);
  }
};

struct HuberFunctor {
  template <class V>
  SPOOL_FUNCTOR V Apply(V x, V delta) {
    const V size = MathAbs(x);
    const V slope = Select(delta < size, delta, size);
    return slope * (size - slope * V(0.5));
  }
};

// The x with Erfc(x) = t is (1 - t) g(w), where w^2 = -Log(t (2 - t)). Two least-squares fits give g: to 7e-16 in w^2
// while w is below 2.5, and to 3e-14 in w from there until t underflows.
struct InverseErfcFunctor {
  // Two terms at a time, which halves the wait for them.
  template <class V, class... Rest>
  SPOOL_FUNCTOR V Polynomial(V x, double first, double second = 0, Rest... rest) {
    if constexpr (sizeof...(rest) == 0) {
      return second == 0 ? V(first) : V(first) + x * V(second);
    } else {
      return V(first) + x * V(second) + x * x * Polynomial(x, rest...);
    }
  }
  template <class V>
  SPOOL_FUNCTOR V Central(V square) {
    return Polynomial(square, 0.8862269254527582, 0.371424078197455, 0.10190303033021521, 0.020421184798085884,
                      0.0030354831843985132, 0.00034248758012866135, 2.8724880699824942e-05, 1.64292153248071e-06,
                      5.0100264361562224e-08) /
           Polynomial(square, 1.0, 0.15730780419653353, 0.06077013270379246, 0.0077180948869626865,
                      0.0011715934241671136, 0.00010940562092974898, 7.0653707283804294e-06, 3.682885535847802e-07,
                      2.9127626111522473e-09);
  }
  template <class V>
  SPOOL_FUNCTOR V Tail(V excess) {
    return Polynomial(excess, 2.335945363810804, 3.6784559353712454, 4.41374339881815, 3.723034060464636,
                      2.6573062065694097, 1.5639865952107608, 0.8051546255689627, 0.359591528796219,
                      0.13631764940508723, 0.04674150595728492, 0.013651301893278858, 0.0022910947671801,
                      0.00015176146852559854, 2.6926914539431677e-06) /
           Polynomial(excess, 1.0, 1.1542148364212208, 1.3890730525768347, 1.0056443911383444, 0.7011599171137871,
                      0.37103176542643235, 0.1838123847238402, 0.07538685964888292, 0.02565985221644448,
                      0.009025657137334655, 0.0019349094464953221, 0.00014504236223400176, 2.6926378493724898e-06,
                      1.6476186336557096e-13);
  }
  template <class V>
  SPOOL_FUNCTOR V Apply(V t) {
    const V square = -MathLog(t * (V(2) - t));
    const auto central = square < V(6.25);
    if (AllOf(central)) return (V(1) - t) * Central(square);
    const V tail = Select(V(800) < square, square, Tail(MathSqrt(square) - V(2.5)));
    return (V(1) - t) * Select(central, Central(square), tail);
  }
};

#undef SPOOL_UNARY
#undef SPOOL_BINARY
