// The opening of a public function that checks its arguments or is composed of several ops.
#pragma once

#include <spool/abstract/ambient.h>
#include <spool/abstract/error.h>
#include <spool/base/message.h>

namespace spool::internal {

// An argument whose sizes the function does not look at. Any other is refused if it is ragged.
struct AnySizes {
  const Tensor& tensor;
};

// Names the function in every error until it returns, unless another public function called it, and finds the
// first argument that is unusable. The constants that it makes go on the device of its first argument.
//
//   PublicCall call("MseLoss", input, target);
//   if (call.failed()) return call.error();
class PublicCall {
 public:
  template <class... Tensors>
  explicit PublicCall(const char* function, const Tensors&... arguments)
      : scope_(ambient.origin.function != nullptr
                   ? ambient.origin
                   : Origin{function, false, ambient.origin.device, ambient.origin.layer}) {
    (Require(arguments), ...);
  }

  void Require(const Tensor& argument) {
    if (IsRagged(argument)) [[unlikely]] {
      Fail(RaggedError(argument));
    }
    Require(AnySizes{argument});
  }

  void Require(AnySizes any) {
    const Tensor& argument = any.tensor;
    if (!argument.defined() || CarriesError(argument)) [[unlikely]] {
      Reject(argument);
    } else if (!placed_ && argument.device()) {
      placed_ = true;
      ambient.origin.device = argument.device();
    }
  }
  // For an argument that may be left undefined.
  void Allow(const Tensor& argument) {
    if (argument.defined()) Require(argument);
  }

  // Counts `axis` from the front of `x`. Fails the call, and gives 0, if `x` has no such axis. As in PyTorch, a
  // scalar accepts 0 and -1. `added` makes room for the axes that the function inserts.
  int Axis(const Tensor& x, int64_t axis, int added = 0);
  // The same for a list, in which no axis may appear twice.
  Axes DistinctAxes(const Tensor& x, const Axes& axes);

  // Fails the call, unless it has failed already, and returns the first error.
  const Tensor& Fail(const absl::Status& error);
  void Check(const absl::Status& status) {
    if (!status.ok()) Fail(status);
  }
  template <class... Parts>
  const Tensor& Refuse(const Parts&... parts) {
    return Fail(Invalid(parts...));
  }

  bool failed() const { return error_.defined(); }
  const Tensor& error() const { return error_; }

 private:
  void Reject(const Tensor& argument);

  OriginScope scope_;
  Tensor error_;
  bool placed_ = false;
};

}  // namespace spool::internal
