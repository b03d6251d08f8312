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
SPOOL_UNARY(Reciprocal, V(1) / x);
SPOOL_UNARY(Sqrt,       MathSqrt(x));
SPOOL_UNARY(Rsqrt,      V(1) / MathSqrt(x));
SPOOL_UNARY(Exp,        MathExp(x));
SPOOL_UNARY(Expm1,      MathExpm1(x));
SPOOL_UNARY(Log,        MathLog(x));
SPOOL_UNARY(Log1p,      MathLog1p(x));
SPOOL_UNARY(Sin,        MathSin(x));
SPOOL_UNARY(Cos,        MathCos(x));
SPOOL_UNARY(Erfc,       MathErfc(x));
SPOOL_UNARY(Tanh,       MathTanh(x));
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

// The exponent is never positive, so nothing overflows and both tails keep their precision.
struct SigmoidFunctor {
  template <class V>
  SPOOL_FUNCTOR V Apply(V x) {
    const V decay = MathDecay(x);
    return Select(x < V(0), decay, V(1)) / (V(1) + decay);
  }
};

// The usual y (1 - y) and 1 - y^2 lose these two slopes in the tails. They are written through the functions all the
// same, so that a loop for a function and its slope divides only once.
struct SigmoidSlopeFunctor {
  template <class V>
  SPOOL_FUNCTOR V Apply(V x) {
    const V y = SigmoidFunctor::Apply(x);
    return y * Select(x < V(0), V(1) - y, MathDecay(x) * y);
  }
};

struct TanhSlopeFunctor {
  template <class V>
  SPOOL_FUNCTOR V Apply(V x) {
    const V above = V(1) + MathAbs(MathTanh(x));
    return MathDecay(x + x) * (above * above);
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
