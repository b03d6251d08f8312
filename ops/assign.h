// Functions that write a part of a variable, at a cost in proportion to that part.
//
// They write in place, unless a tensor that was read from the variable is still held: that keeps its elements, and the
// variable gets a copy. As with Variable::Assign, no derivative passes through them, they are safe from any thread, and
// one that fails changes nothing.
#pragma once

#include <spool/abstract/variable.h>

namespace spool {

// Assigns DynamicUpdateSlice(variable, axis, start, update).
absl::Status AssignSlice(const Variable& variable, int64_t axis, const Tensor& start, const Tensor& update);

// Writes the entries of the first axis that `indices` names; a negative one counts from the end, and of repeated ones
// the last wins. `rows` broadcasts to the shape of Take(variable, indices).
absl::Status AssignRows(const Variable& variable, const Tensor& indices, const Tensor& rows);

}  // namespace spool
