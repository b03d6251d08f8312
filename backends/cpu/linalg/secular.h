// The secular equation, 1 + the sum of z^2 / (pole - root) = 0, whose roots join two halves of a spectrum.
#pragma once

#include <spool/backends/cpu/linalg/workspace.h>

namespace spool::internal {

// The poles are `values`, or else their squares. Those must ascend, be near 1 at most, and be further apart
// than rounding, as each z must be from zero. Replaces each value by the root above it, or its square root, and z by
// one for which the roots are exact, which makes the vectors z / (pole - root) orthogonal. Gives those differences,
// with a row for each root.
Matrix SolveSecular(const Workspace& work, bool squares, Doubles& values, Doubles& z);

}  // namespace spool::internal
