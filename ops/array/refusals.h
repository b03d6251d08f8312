// The errors that a kernel finds in its data. They read the same on every device.
#pragma once

#include <spool/base/message.h>

namespace spool::internal {

inline absl::Status BadIndex(int64_t index, int64_t axis, const TensorSpec& indexed) {
  return absl::OutOfRangeError(Text("index ", index, " is out of range for axis ", axis, " of ", indexed));
}

inline absl::Status BadClass(int64_t index, int64_t classes) {
  return absl::OutOfRangeError(Text("index ", index, " is out of range for ", classes, " classes"));
}

inline absl::Status NotInRange(std::string_view subject, int64_t value, int64_t low, int64_t high) {
  return absl::OutOfRangeError(Text(subject, " is ", value, ", but must be ",
                                    high == INT64_MAX ? Text("at least ", low) : Text("from ", low, " to ", high)));
}

inline absl::Status AssertionFailure(const std::string& message, bool unanimous) {
  return unanimous ? Unanimous(Invalid(message)) : Invalid(message);
}

inline absl::Status DivisionByZero() { return absl::InvalidArgumentError("integer division by zero"); }

}  // namespace spool::internal
