// Refusal: how the code in onnx/ gives up. A model can be wrong in too many places for each to pass on a status.
#pragma once

#include <spool/base/message.h>

#include <absl/status/statusor.h>

#include <new>

namespace spool::internal::onnx {

struct Refusal {
  absl::Status status;
};

template <class... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  throw Refusal{Invalid(parts...)};
}

inline void Require(const absl::Status& status) {
  if (!status.ok()) throw Refusal{status};
}

template <class T>
T Required(absl::StatusOr<T> result) {
  Require(result.status());
  return *std::move(result);
}

// No refusal leaves this.
template <class Body>
absl::Status Attempt(const Body& body) {
  try {
    body();
    return absl::OkStatus();
  } catch (const Refusal& refusal) {
    return refusal.status;
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  }
}

}  // namespace spool::internal::onnx
