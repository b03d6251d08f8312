// What becomes of a C++ scalar in a dtype that may not hold it.
#pragma once

#include <spool/abstract/strided_handle.h>

#include <cstdint>

namespace spool::internal {

// The greatest finite value of a floating dtype, and its least positive one.
double MaxFloat(DType dtype);
double LeastFloat(DType dtype);

// Whether `value` can be stored in `dtype` without wrapping, overflowing, or underflowing to zero.
bool InRangeOf(DType dtype, double value);

// The nearest value that the floating `dtype` holds.
double RoundedTo(DType dtype, double value);

enum class Bound : uint8_t { kLower, kUpper };

// A bound on elements of `dtype`. One that is out of that dtype's range moves inward to a value in it, if there is any.
Number FittedBound(Number bound, Bound side, DType dtype);

}  // namespace spool::internal
