// Errors that travel in tensors, and the handler that sees each one arise.
#pragma once

#include <spool/abstract/tensor.h>

#include <absl/status/status.h>

#include <atomic>

namespace spool {

// Called on the thread where an error arises, once for each. It may log, throw or abort.
using ErrorHandler = void (*)(const absl::Status& error);

// Sets the process's handler, or removes it if null. Returns the one before.
ErrorHandler SetErrorHandler(ErrorHandler handler);

// Shows a new error to the handler, and returns it.
absl::Status ReportError(absl::Status error);

// Shows a new error to the handler, and returns a tensor that carries it.
Tensor ErrorTensor(absl::Status error);

// Stands where a value could not be made. If nobody asks for its status, it writes the error to stderr when it goes.
class ErrorHandle final : public AbstractTensorHandle {
 public:
  static constexpr Kind kKind{"ErrorHandle"};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  // One that has been `seen` is never written to stderr.
  ErrorHandle(absl::Status error, bool seen)
      : AbstractTensorHandle(kKind, {}, {}), error_(std::move(error)), seen_(seen) {}
  ~ErrorHandle() override;

  // Unlike status(), this does not count as having seen it.
  const absl::Status& error() const { return error_; }

  absl::Status status() const override;
  absl::Status CopyToHost(void*) const override { return status(); }

 private:
  absl::Status error_;
  mutable std::atomic<bool> seen_;
};

// Whether `tensor` carries an error. Unlike ok(), this does not count as having seen it: use it to pass errors on.
inline bool CarriesError(const Tensor& tensor) { return isa<ErrorHandle>(tensor.handle()); }

}  // namespace spool
