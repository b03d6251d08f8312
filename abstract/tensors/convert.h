// Converts elements between dtypes, in host memory.
#pragma once

#include <spool/abstract/dtype.h>

#include <cstdint>

namespace spool::internal {

// Floats round to the nearest even value, and integers wrap. A float becomes an integer by truncation: NaN gives 0,
// and a value out of range gives the nearest i32 or i64, from which a u8 or an i8 then wraps. A complex
// number becomes its real part.
void ConvertElements(DType from, const void* source, DType to, void* destination, int64_t count);

}  // namespace spool::internal
