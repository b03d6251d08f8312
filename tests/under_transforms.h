// Holds a function that is made with a solver against a closed form, under every transform.
#pragma once

#include <functional>

#include "tests/expect.h"

namespace spool {

using OfTensor = std::function<Tensor(const Tensor&)>;

// Both are called near `x`, and at 1.1 and 0.8 times it.
void ExpectSameUnderTransforms(const OfTensor& f, const OfTensor& reference, const Tensor& x, double tolerance);

// The first two derivatives in both modes, against central differences of the value and of the first.
void ExpectDerivativesMatchDifferences(const OfTensor& f, const Tensor& x, double tolerance = 1e-6);

}  // namespace spool
