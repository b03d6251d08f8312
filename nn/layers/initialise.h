// What the layers' constructors share.
#pragma once

#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/variable.h>
#include <spool/nn/module.h>
#include <spool/ops/create.h>
#include <spool/ops/random.h>

#include <cmath>

namespace spool::internal {

// What stands for a draw under nn::SkipInit.
inline Tensor Undrawn(PublicCall& call, const Shape& shape, DType dtype) {
  return IsFloating(dtype) ? Full(shape, NAN, dtype) : call.Refuse("needs a floating dtype, but got ", dtype);
}

// Uniform within `bound` of zero. It carries the call's error, if there is one.
inline Variable UniformVariable(PublicCall& call, const Shape& shape, double bound, Generator& generator, DType dtype) {
  if (!call.failed()) {
    Variable variable(nn::SkipInit::active()
                          ? Undrawn(call, shape, dtype)
                          : RandomUniform(shape, generator, {.low = -bound, .high = bound, .dtype = dtype}));
    call.Require(variable.cell());
    return variable;
  }
  return Variable(call.error());
}

// The bound for a layer whose units each have `inputs` of them.
inline double BoundFor(int64_t inputs) { return inputs > 0 ? 1 / std::sqrt(static_cast<double>(inputs)) : 0; }

inline Tensor ReadIfDefined(const Variable& variable) { return variable.defined() ? variable.Read() : Tensor(); }

}  // namespace spool::internal
