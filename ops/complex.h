// Functions that make c64 and c128 tensors, and take them apart.
//
// The gradient of a real loss with respect to z = x + iy is dL/dx + i dL/dy, as in PyTorch, so a step against it lowers
// the loss.
#pragma once

#include <spool/abstract/tensor.h>

namespace spool {

// real + i imag. The two broadcast. The result is c128 if either is f64, and otherwise c64.
Tensor MakeComplex(const Tensor& real, const Tensor& imag);
// magnitude Exp(i angle), likewise.
Tensor Polar(const Tensor& magnitude, const Tensor& angle);

// These four take real tensors too.

// The real and the imaginary part, in the matching real dtype.
Tensor RealPart(const Tensor& z);
Tensor ImagPart(const Tensor& z);
// The complex conjugate.
Tensor Conj(const Tensor& z);
// From -pi to pi.
Tensor Angle(const Tensor& z);

// From c64 [...] to f32 [..., 2], or from c128 to f64, with no copy.
Tensor ViewAsReal(const Tensor& z);
// The opposite. It copies only if the two parts of an element are not neighbours in memory.
Tensor ViewAsComplex(const Tensor& pairs);

}  // namespace spool
