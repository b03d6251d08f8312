// Near no rotation, the closed forms divide 0 by 0 and their derivatives cancel. Series in the square of the angle
// take their place there.
#include <spool/abstract/execution/public_call.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/rearrange.h>
#include <spool/ops/reduce.h>
#include <spool/ops/slice.h>
#include <spool/solvers/rotations.h>

#include <cmath>

namespace spool {
namespace {

constexpr int kSeriesTerms = 10;

// Fails `call` unless `x` is floating, and its shape ends in `tail`.
void RequireTail(internal::PublicCall& call, const Tensor& x, const Shape& tail) {
  call.Require(x);
  if (!IsFloating(x.dtype()) || x.rank() < tail.size() || x.shape().From(x.rank() - tail.size()) != tail)
    call.Refuse("needs a floating tensor whose shape ends in ", tail, ", but got ", x);
}

Tensor WithTail(const char* function, const Tensor& x, const Shape& tail, absl::FunctionRef<Tensor(const Tensor&)> f) {
  internal::PublicCall call(function);
  RequireTail(call, x, tail);
  return call.failed() ? call.error() : internal::RoundLike(f(internal::Widen(x)), x);
}

Tensor Dot(const Tensor& a, const Tensor& b) { return Sum(a * b, -1, internal::kKeep); }
Tensor ScalarPart(const Tensor& q) { return Slice(q, -1, 0, 1); }
Tensor VectorPart(const Tensor& q) { return Slice(q, -1, 1, 4); }

// Stumpff's function: the sum over k of (-s)^k / (2 k + order)!. For s = t^2 these are cos(t), sin(t) / t,
// (1 - cos(t)) / t^2 and so on.
Tensor Stumpff(int order, const Tensor& s) {
  const Tensor is_near = s < 1;
  const Tensor near = Where(is_near, s, 0);
  const Tensor far = Where(is_near, 1, s);
  Tensor series = ZerosLike(s);
  for (int k = kSeriesTerms - 1; k >= 0; --k) series = 1 / std::tgamma(2 * k + order + 1) - near * series;
  const Tensor angle = Sqrt(far);
  Tensor closed = order % 2 == 0 ? Cos(angle) : Sin(angle) / angle;
  for (int below = order % 2; below < order; below += 2) closed = (1 / std::tgamma(below + 1) - closed) / far;
  return Where(is_near, series, closed);
}

// Of q and -q, which are one rotation, the one whose w is not negative.
Tensor Canonical(const Tensor& q) { return Where(ScalarPart(q) < 0, -q, q); }

}  // namespace

Tensor Cross(const Tensor& a, const Tensor& b) {
  internal::PublicCall call("Cross", a, b);
  if (a.dim(-1) != 3 || b.dim(-1) != 3) call.Refuse("needs a last axis of size 3, but got ", a, " and ", b);
  if (call.failed()) return call.error();
  const std::vector<Tensor> u = Unstack(a, -1);
  const std::vector<Tensor> v = Unstack(b, -1);
  return Stack({u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]}, -1);
}

Tensor QuaternionExp(const Tensor& rotation_vector) {
  return WithTail("QuaternionExp", rotation_vector, {3}, [](const Tensor& w) {
    const Tensor s = Dot(w, w) / 4;
    return Concat({Stumpff(0, s), Stumpff(1, s) / 2 * w}, -1);
  });
}

Tensor QuaternionLog(const Tensor& quaternion) {
  return WithTail("QuaternionLog", quaternion, {4}, [](const Tensor& given) {
    const Tensor q = Canonical(given);
    const Tensor s = Dot(VectorPart(q), VectorPart(q));
    const Tensor is_near = s <= 0.01 * Square(ScalarPart(q));
    const Tensor w = Where(is_near, ScalarPart(q), 1);
    const Tensor tangent_squared = Where(is_near, s, 0) / Square(w);
    Tensor series = ZerosLike(s);
    for (int k = kSeriesTerms - 1; k >= 0; --k) series = 1.0 / (2 * k + 1) - tangent_squared * series;
    const Tensor sine = Sqrt(Where(is_near, 1, s));
    return 2 * Where(is_near, series / w, Atan2(sine, ScalarPart(q)) / sine) * VectorPart(q);
  });
}

Tensor QuaternionToMatrix(const Tensor& quaternion) {
  return WithTail("QuaternionToMatrix", quaternion, {4},
                  [](const Tensor& q) { return Transpose(QuaternionRotate(Unsqueeze(q, -2), Eye(3, q.dtype()))); });
}

// Shepperd's method. Row i of the table is 4 q[i] q, and the longest loses the least to rounding.
Tensor MatrixToQuaternion(const Tensor& rotation) {
  return WithTail("MatrixToQuaternion", rotation, {3, 3}, [](const Tensor& matrix) {
    const std::vector<Tensor> m = Unstack(Flatten(matrix, -2), -1);
    const Tensor wx = m[7] - m[5];
    const Tensor wy = m[2] - m[6];
    const Tensor wz = m[3] - m[1];
    const Tensor xy = m[1] + m[3];
    const Tensor xz = m[2] + m[6];
    const Tensor yz = m[5] + m[7];
    const Tensor table =
        Stack({Stack({1 + m[0] + m[4] + m[8], wx, wy, wz}, -1), Stack({wx, 1 + m[0] - m[4] - m[8], xy, xz}, -1),
               Stack({wy, xy, 1 - m[0] + m[4] - m[8], yz}, -1), Stack({wz, xz, yz, 1 - m[0] - m[4] + m[8]}, -1)},
              -2);
    const Tensor longest = Unsqueeze(ArgMax(Diagonal(table), -1, internal::kKeep) == Arange(4), -1);
    const Tensor q = Sum(Where(longest, table, 0), -2);
    return Canonical(q * Rsqrt(Dot(q, q)));
  });
}

Tensor QuaternionMultiply(const Tensor& a, const Tensor& b) {
  internal::PublicCall call("QuaternionMultiply");
  RequireTail(call, a, {4});
  RequireTail(call, b, {4});
  if (call.failed()) return call.error();
  return Concat({ScalarPart(a) * ScalarPart(b) - Dot(VectorPart(a), VectorPart(b)),
                 ScalarPart(a) * VectorPart(b) + ScalarPart(b) * VectorPart(a) + Cross(VectorPart(a), VectorPart(b))},
                -1);
}

Tensor QuaternionConjugate(const Tensor& quaternion) {
  return WithTail("QuaternionConjugate", quaternion, {4}, [](const Tensor& q) {
    return Concat({ScalarPart(q), -VectorPart(q)}, -1);
  });
}

Tensor QuaternionRotate(const Tensor& quaternion, const Tensor& vectors) {
  internal::PublicCall call("QuaternionRotate");
  RequireTail(call, quaternion, {4});
  RequireTail(call, vectors, {3});
  if (call.failed()) return call.error();
  const Tensor across = Cross(VectorPart(quaternion), vectors);
  return vectors +
         2 / Dot(quaternion, quaternion) * (ScalarPart(quaternion) * across + Cross(VectorPart(quaternion), across));
}

Tensor So3Exp(const Tensor& rotation_vector) {
  return WithTail("So3Exp", rotation_vector, {3}, [](const Tensor& w) { return QuaternionToMatrix(QuaternionExp(w)); });
}

Tensor So3Log(const Tensor& rotation) {
  return WithTail("So3Log", rotation, {3, 3}, [](const Tensor& r) { return QuaternionLog(MatrixToQuaternion(r)); });
}

Tensor Se3Exp(const Tensor& twist) {
  return WithTail("Se3Exp", twist, {6}, [](const Tensor& both) {
    const Tensor v = Slice(both, -1, 0, 3);
    const Tensor w = Slice(both, -1, 3, 6);
    const Tensor across = Cross(w, v);
    const Tensor shift = v + Stumpff(2, Dot(w, w)) * across + Stumpff(3, Dot(w, w)) * Cross(w, across);
    const Tensor top = Concat({So3Exp(w), Unsqueeze(shift, -1)}, -1);
    return Concat({top, BroadcastTo(Select(Eye(4, top.dtype()), 0, 3), top.shape().With(top.rank() - 2, 1))}, -2);
  });
}

Tensor Se3Log(const Tensor& motion) {
  return WithTail("Se3Log", motion, {4, 4}, [](const Tensor& matrix) {
    const Tensor top = Slice(matrix, -2, 0, 3);
    const Tensor w = So3Log(Slice(top, -1, 0, 3));
    const Tensor shift = Select(top, -1, 3);
    const Tensor s = Dot(w, w);
    const Tensor across = Cross(w, shift);
    return Concat({shift - across / 2 + (Stumpff(3, s) / 2 - Stumpff(4, s)) / Stumpff(2, s) * Cross(w, across), w}, -1);
  });
}

}  // namespace spool
