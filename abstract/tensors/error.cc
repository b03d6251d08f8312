#include <spool/abstract/error.h>

#include <cstdio>

namespace spool {
namespace {

constinit std::atomic<ErrorHandler> current_handler = nullptr;

}  // namespace

ErrorHandler SetErrorHandler(ErrorHandler handler) { return current_handler.exchange(handler); }

absl::Status ReportError(absl::Status error) {
  if (const ErrorHandler handler = current_handler.load()) handler(error);
  return error;
}

Tensor ErrorTensor(absl::Status error) {
  if (error.ok()) error = absl::InternalError("ErrorTensor: the status is not an error");
  const bool handled = current_handler.load() != nullptr;
  return MakeTensor<ErrorHandle>(ReportError(std::move(error)), handled);
}

ErrorHandle::~ErrorHandle() {
  if (!seen_) std::fprintf(stderr, "spool: unchecked error: %s\n", std::string(error_.message()).c_str());
}

absl::Status ErrorHandle::status() const {
  seen_ = true;
  return error_;
}

}  // namespace spool
